# The live objects of those apps, without what the API server sets.
apiVersion: v1
data:
  value: '1'
kind: ConfigMap
metadata:
  annotations:
    argocd.argoproj.io/tracking-id: format1-held:/ConfigMap:format1-held/a
  name: a
  namespace: format1-held
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    argocd.argoproj.io/hook: PreSync
    argocd.argoproj.io/tracking-id: format1-hook:batch/Job:format1-hook/migrate
    headway/operation: bxg4eumbomoffs3scqjw/0/PreSync
  finalizers:
  - argocd.argoproj.io/hook-finalizer
  name: migrate
  namespace: format1-hook
spec:
  backoffLimit: 0
  completionMode: NonIndexed
  completions: 1
  manualSelector: false
  parallelism: 1
  podReplacementPolicy: TerminatingOrFailed
  suspend: false
  template:
    metadata: {}
    spec:
      containers:
      - image: migrate:1-hang
        imagePullPolicy: IfNotPresent
        name: main
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Never
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
