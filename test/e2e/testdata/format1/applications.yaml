# As format 1 left them: one app held after a rollback, and one killed while its hook ran. This file never changes.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  annotations:
    headway/rolled-back-from: __BAD__
  name: format1-held
  namespace: __NAMESPACE__
spec:
  destination:
    namespace: format1-held
    server: https://kubernetes.default.svc
  project: default
  source:
    path: .
    repoURL: __GIT__/format1-held.git
    targetRevision: main
  syncPolicy:
    automated:
      prune: true
status:
  conditions:
  - lastTransitionTime: '2026-12-31T11:06:52Z'
    message: Auto-sync is held after a rollback, until the next commit or until someone resumes it.
    type: SyncHeldWarning
  controllerNamespace: __NAMESPACE__
  health:
    lastTransitionTime: '2026-12-31T11:06:52Z'
    status: Healthy
  history:
  - deployStartedAt: '2026-12-31T11:06:52Z'
    deployedAt: '2026-12-31T11:06:52Z'
    id: 0
    initiatedBy:
      automated: true
    revision: __GOOD__
    source:
      path: .
      repoURL: __GIT__/format1-held.git
      targetRevision: main
  - deployStartedAt: '2026-12-31T11:06:52Z'
    deployedAt: '2026-12-31T11:06:52Z'
    id: 1
    initiatedBy:
      automated: true
    revision: __BAD__
    source:
      path: .
      repoURL: __GIT__/format1-held.git
      targetRevision: main
  - deployStartedAt: '2026-12-31T11:06:52Z'
    deployedAt: '2026-12-31T11:06:52Z'
    id: 2
    initiatedBy:
      username: admin
    revision: __GOOD__
    source:
      path: .
      repoURL: __GIT__/format1-held.git
      targetRevision: main
  operationState:
    finishedAt: '2026-12-31T11:06:52Z'
    message: 'Synced: 1 updated.'
    operation:
      info:
      - name: headway/kind
        value: rollback
      - name: headway/id
        value: fkloczpl5mjay7rm3mjm
      - name: headway/progress
        value: '{"series":"fkloczpl5mjay7rm3mjm","pinned":true,"timeout":3600000000000}'
      initiatedBy:
        username: admin
      sync:
        revision: __GOOD__
        source:
          path: .
          repoURL: __GIT__/format1-held.git
          targetRevision: main
        syncStrategy:
          apply: {}
    phase: Succeeded
    startedAt: '2026-12-31T11:06:52Z'
    syncResult:
      resources:
      - group: ''
        hookPhase: Succeeded
        kind: ConfigMap
        message: configured
        name: a
        namespace: format1-held
        status: Synced
        syncPhase: Sync
        version: v1
      revision: __GOOD__
      source:
        path: .
        repoURL: __GIT__/format1-held.git
        targetRevision: main
  reconciledAt: '2026-12-31T11:06:52Z'
  resources:
  - kind: ConfigMap
    name: a
    namespace: format1-held
    status: OutOfSync
    version: v1
  sourceType: Directory
  sync:
    comparedTo:
      destination:
        namespace: format1-held
        server: https://kubernetes.default.svc
      source:
        path: .
        repoURL: __GIT__/format1-held.git
        targetRevision: main
    revision: __BAD__
    status: OutOfSync
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: format1-hook
  namespace: __NAMESPACE__
operation:
  info:
  - name: headway/id
    value: bxg4eumbomoffs3scqjw
  - name: headway/progress
    value: '{"series":"bxg4eumbomoffs3scqjw","pinned":true,"timeout":3600000000000,"deadline":"__DEADLINE__","attempt":{"digest":"24ef88660323c6fe4fe328c2cdd1158b85f9c68fb72513e44d833b21efe79327"}}'
  initiatedBy:
    automated: true
  retry:
    limit: 5
  sync:
    prune: true
    revision: __HOOK__
    source:
      path: .
      repoURL: __GIT__/format1-hook.git
      targetRevision: main
spec:
  destination:
    namespace: format1-hook
    server: https://kubernetes.default.svc
  project: default
  source:
    path: .
    repoURL: __GIT__/format1-hook.git
    targetRevision: main
  syncPolicy:
    automated:
      prune: true
status:
  controllerNamespace: __NAMESPACE__
  health:
    lastTransitionTime: '2026-12-31T11:06:52Z'
    status: Missing
  operationState:
    message: 'Waiting for the PreSync hook Job migrate to finish: Job migrate > Pod migrate-wn6tg > container main is still running. At 2026-12-31T12:06:52Z: The operation fails.'
    operation:
      info:
      - name: headway/id
        value: bxg4eumbomoffs3scqjw
      - name: headway/progress
        value: '{"series":"bxg4eumbomoffs3scqjw","pinned":true,"timeout":3600000000000,"deadline":"__DEADLINE__","attempt":{"digest":"24ef88660323c6fe4fe328c2cdd1158b85f9c68fb72513e44d833b21efe79327","hooks":{"intended":1,"intendedAt":"2026-12-31T11:06:52.713101477Z","created":1}}}'
      initiatedBy:
        automated: true
      retry:
        limit: 5
      sync:
        prune: true
        revision: __HOOK__
        source:
          path: .
          repoURL: __GIT__/format1-hook.git
          targetRevision: main
    phase: Running
    startedAt: '2026-12-31T11:06:52Z'
    syncResult:
      resources:
      - group: batch
        hookPhase: Running
        hookType: PreSync
        kind: Job
        message: created
        name: migrate
        namespace: format1-hook
        syncPhase: PreSync
        version: v1
      revision: __HOOK__
      source:
        path: .
        repoURL: __GIT__/format1-hook.git
        targetRevision: main
  reconciledAt: '2026-12-31T11:06:53Z'
  resources:
  - health:
      status: Missing
    kind: ConfigMap
    name: a
    namespace: format1-hook
    status: OutOfSync
    version: v1
  - group: batch
    health:
      message: 0 of 1 completed, 1 running, 0 failed
      status: Progressing
    hook: true
    kind: Job
    name: migrate
    namespace: format1-hook
    version: v1
  sourceType: Directory
  sync:
    comparedTo:
      destination:
        namespace: format1-hook
        server: https://kubernetes.default.svc
      source:
        path: .
        repoURL: __GIT__/format1-hook.git
        targetRevision: main
    revision: __HOOK__
    status: OutOfSync
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata:
  name: default
  namespace: __NAMESPACE__
spec:
  clusterResourceWhitelist:
  - {group: '*', kind: '*'}
  destinations:
  - {namespace: '*', server: '*'}
  sourceRepos: ['*']
