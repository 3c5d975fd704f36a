# A stand-in for a release of Kyverno 1.19, with the parts that an upgrade has to take over. The test adds the CRDs.
apiVersion: v2
name: kyverno
version: 3.9.0
