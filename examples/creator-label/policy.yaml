# Labels every new object with who made it. A user's name may hold characters that a label may not, so those become `_`.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: creator-label
spec:
  background: false
  webhookConfiguration:
    failurePolicy: Ignore
  rules:
    - name: created-by
      match:
        any:
          - resources:
              kinds: ["*"]
              operations: [CREATE]
      context:
        - name: creator
          variable:
            jmesPath: trim(truncate(regex_replace_all('[^A-Za-z0-9.-]', request.userInfo.username, '_'), `63`), '_.-')
      mutate:
        patchStrategicMerge:
          metadata:
            labels:
              example.com/created-by: "{{ creator }}"
