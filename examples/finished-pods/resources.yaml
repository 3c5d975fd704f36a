# Pods as a cluster holds them, cut down to what the policy reads.
apiVersion: v1
kind: Pod
metadata:
  name: ended
status:
  phase: Succeeded
---
apiVersion: v1
kind: Pod
metadata:
  name: running
status:
  phase: Running
---
apiVersion: v1
kind: Pod
metadata:
  name: of-a-job
  ownerReferences:
    - {apiVersion: batch/v1, kind: Job, name: backup, uid: 6f1c2a4e-3b7d-4c58-9a10-2e8d5f7b9c01}
status:
  phase: Failed
