---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: applications.argoproj.io
spec:
  group: argoproj.io
  names:
    kind: Application
    listKind: ApplicationList
    plural: applications
    shortNames:
    - app
    - apps
    singular: application
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.sync.status
      name: Sync Status
      type: string
    - jsonPath: .status.health.status
      name: Health Status
      type: string
    - jsonPath: .status.sync.revision
      name: Revision
      priority: 10
      type: string
    - jsonPath: .spec.project
      name: Project
      priority: 10
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Application ties manifests in a repository to a place in a cluster.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          operation:
            description: Operation asks for a sync. The controller removes it when
              the sync has ended.
            properties:
              info:
                items:
                  description: Info is a named value.
                  properties:
                    name:
                      type: string
                    value:
                      type: string
                  required:
                  - name
                  - value
                  type: object
                type: array
              initiatedBy:
                description: Initiator is who or what started an operation.
                properties:
                  automated:
                    type: boolean
                  username:
                    type: string
                type: object
              retry:
                description: Retry says how often a failed sync is tried again.
                properties:
                  backoff:
                    description: Backoff is the pause between retries. A duration
                      with no unit is seconds.
                    properties:
                      duration:
                        type: string
                      factor:
                        format: int64
                        type: integer
                      maxDuration:
                        type: string
                    type: object
                  limit:
                    description: Limit is the number of retries. A negative one is
                      endless.
                    format: int64
                    type: integer
                  refresh:
                    description: Refresh makes each retry resolve the revision again.
                    type: boolean
                type: object
              sync:
                description: SyncOperation says what to sync. An empty revision or
                  source means the spec's.
                properties:
                  autoHealAttemptsCount:
                    format: int64
                    type: integer
                  dryRun:
                    type: boolean
                  manifests:
                    description: Manifests, when set, are synced in place of the source's.
                    items:
                      type: string
                    type: array
                  prune:
                    type: boolean
                  resources:
                    description: 'Resources, when set, makes the sync selective: no
                      hooks and no history entry.'
                    items:
                      description: SyncResource picks an object for a selective sync.
                        An empty namespace matches any.
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    type: array
                  revision:
                    type: string
                  revisions:
                    items:
                      type: string
                    type: array
                  source:
                    description: Source is a directory of a git repository or OCI
                      artifact, or a chart, at a revision.
                    properties:
                      chart:
                        type: string
                      directory:
                        description: Directory holds the options of a directory of
                          plain manifests.
                        properties:
                          disableExtensionFilter:
                            type: boolean
                          exclude:
                            type: string
                          include:
                            type: string
                          jsonnet:
                            description: Jsonnet holds the inputs of .jsonnet files.
                            properties:
                              extVars:
                                items:
                                  description: JsonnetVar is a string, or Jsonnet
                                    source when Code is set.
                                  properties:
                                    code:
                                      type: boolean
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                type: array
                              libs:
                                items:
                                  type: string
                                type: array
                              tlas:
                                items:
                                  description: JsonnetVar is a string, or Jsonnet
                                    source when Code is set.
                                  properties:
                                    code:
                                      type: boolean
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                type: array
                            type: object
                          recurse:
                            type: boolean
                        type: object
                      helm:
                        description: Helm holds the options of a chart.
                        properties:
                          apiVersions:
                            items:
                              type: string
                            type: array
                          fileParameters:
                            items:
                              description: HelmFileParameter is one --set-file.
                              properties:
                                name:
                                  type: string
                                path:
                                  type: string
                              type: object
                            type: array
                          ignoreMissingValueFiles:
                            type: boolean
                          kubeVersion:
                            type: string
                          namespace:
                            type: string
                          parameters:
                            items:
                              description: HelmParameter is one --set, or one --set-string
                                with ForceString.
                              properties:
                                forceString:
                                  type: boolean
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                          passCredentials:
                            type: boolean
                          releaseName:
                            type: string
                          skipCrds:
                            type: boolean
                          skipSchemaValidation:
                            type: boolean
                          skipTests:
                            type: boolean
                          valueFiles:
                            items:
                              type: string
                            type: array
                          values:
                            type: string
                          valuesObject:
                            description: ValuesObject hides Values.
                            x-kubernetes-preserve-unknown-fields: true
                          version:
                            type: string
                        type: object
                      kustomize:
                        description: Kustomize holds edits to the top kustomization.
                        properties:
                          apiVersions:
                            items:
                              type: string
                            type: array
                          commonAnnotations:
                            additionalProperties:
                              type: string
                            type: object
                          commonAnnotationsEnvsubst:
                            type: boolean
                          commonLabels:
                            additionalProperties:
                              type: string
                            type: object
                          components:
                            items:
                              type: string
                            type: array
                          forceCommonAnnotations:
                            type: boolean
                          forceCommonLabels:
                            type: boolean
                          ignoreMissingComponents:
                            type: boolean
                          images:
                            items:
                              type: string
                            type: array
                          kubeVersion:
                            type: string
                          labelIncludeTemplates:
                            type: boolean
                          labelWithoutSelector:
                            type: boolean
                          namePrefix:
                            type: string
                          nameSuffix:
                            type: string
                          namespace:
                            type: string
                          patches:
                            items:
                              description: KustomizePatch is an entry of a kustomization's
                                patches.
                              properties:
                                options:
                                  additionalProperties:
                                    type: boolean
                                  type: object
                                patch:
                                  type: string
                                path:
                                  type: string
                                target:
                                  description: KustomizeTarget picks the objects that
                                    a patch applies to.
                                  properties:
                                    annotationSelector:
                                      type: string
                                    group:
                                      type: string
                                    kind:
                                      type: string
                                    labelSelector:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                    version:
                                      type: string
                                  type: object
                              type: object
                            type: array
                          replicas:
                            items:
                              description: KustomizeReplica sets the replica count
                                of a workload.
                              properties:
                                count:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  x-kubernetes-int-or-string: true
                                name:
                                  type: string
                              required:
                              - count
                              - name
                              type: object
                            type: array
                          version:
                            type: string
                        type: object
                      name:
                        type: string
                      path:
                        type: string
                      plugin:
                        description: 'Plugin has a source rendered by a config management
                          plugin: the one of that name, or else the first that claims
                          it.'
                        properties:
                          env:
                            items:
                              description: Info is a named value.
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                            type: array
                          name:
                            type: string
                          parameters:
                            items:
                              description: JSON is a value whose shape the schema
                                leaves open.
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                        type: object
                      ref:
                        description: Ref lets other sources read value files from
                          this one, as $ref/path.
                        type: string
                      repoURL:
                        type: string
                      tagPrefix:
                        type: string
                      targetRevision:
                        type: string
                    required:
                    - repoURL
                    type: object
                  sources:
                    items:
                      description: Source is a directory of a git repository or OCI
                        artifact, or a chart, at a revision.
                      properties:
                        chart:
                          type: string
                        directory:
                          description: Directory holds the options of a directory
                            of plain manifests.
                          properties:
                            disableExtensionFilter:
                              type: boolean
                            exclude:
                              type: string
                            include:
                              type: string
                            jsonnet:
                              description: Jsonnet holds the inputs of .jsonnet files.
                              properties:
                                extVars:
                                  items:
                                    description: JsonnetVar is a string, or Jsonnet
                                      source when Code is set.
                                    properties:
                                      code:
                                        type: boolean
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                libs:
                                  items:
                                    type: string
                                  type: array
                                tlas:
                                  items:
                                    description: JsonnetVar is a string, or Jsonnet
                                      source when Code is set.
                                    properties:
                                      code:
                                        type: boolean
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                              type: object
                            recurse:
                              type: boolean
                          type: object
                        helm:
                          description: Helm holds the options of a chart.
                          properties:
                            apiVersions:
                              items:
                                type: string
                              type: array
                            fileParameters:
                              items:
                                description: HelmFileParameter is one --set-file.
                                properties:
                                  name:
                                    type: string
                                  path:
                                    type: string
                                type: object
                              type: array
                            ignoreMissingValueFiles:
                              type: boolean
                            kubeVersion:
                              type: string
                            namespace:
                              type: string
                            parameters:
                              items:
                                description: HelmParameter is one --set, or one --set-string
                                  with ForceString.
                                properties:
                                  forceString:
                                    type: boolean
                                  name:
                                    type: string
                                  value:
                                    type: string
                                type: object
                              type: array
                            passCredentials:
                              type: boolean
                            releaseName:
                              type: string
                            skipCrds:
                              type: boolean
                            skipSchemaValidation:
                              type: boolean
                            skipTests:
                              type: boolean
                            valueFiles:
                              items:
                                type: string
                              type: array
                            values:
                              type: string
                            valuesObject:
                              description: ValuesObject hides Values.
                              x-kubernetes-preserve-unknown-fields: true
                            version:
                              type: string
                          type: object
                        kustomize:
                          description: Kustomize holds edits to the top kustomization.
                          properties:
                            apiVersions:
                              items:
                                type: string
                              type: array
                            commonAnnotations:
                              additionalProperties:
                                type: string
                              type: object
                            commonAnnotationsEnvsubst:
                              type: boolean
                            commonLabels:
                              additionalProperties:
                                type: string
                              type: object
                            components:
                              items:
                                type: string
                              type: array
                            forceCommonAnnotations:
                              type: boolean
                            forceCommonLabels:
                              type: boolean
                            ignoreMissingComponents:
                              type: boolean
                            images:
                              items:
                                type: string
                              type: array
                            kubeVersion:
                              type: string
                            labelIncludeTemplates:
                              type: boolean
                            labelWithoutSelector:
                              type: boolean
                            namePrefix:
                              type: string
                            nameSuffix:
                              type: string
                            namespace:
                              type: string
                            patches:
                              items:
                                description: KustomizePatch is an entry of a kustomization's
                                  patches.
                                properties:
                                  options:
                                    additionalProperties:
                                      type: boolean
                                    type: object
                                  patch:
                                    type: string
                                  path:
                                    type: string
                                  target:
                                    description: KustomizeTarget picks the objects
                                      that a patch applies to.
                                    properties:
                                      annotationSelector:
                                        type: string
                                      group:
                                        type: string
                                      kind:
                                        type: string
                                      labelSelector:
                                        type: string
                                      name:
                                        type: string
                                      namespace:
                                        type: string
                                      version:
                                        type: string
                                    type: object
                                type: object
                              type: array
                            replicas:
                              items:
                                description: KustomizeReplica sets the replica count
                                  of a workload.
                                properties:
                                  count:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    x-kubernetes-int-or-string: true
                                  name:
                                    type: string
                                required:
                                - count
                                - name
                                type: object
                              type: array
                            version:
                              type: string
                          type: object
                        name:
                          type: string
                        path:
                          type: string
                        plugin:
                          description: 'Plugin has a source rendered by a config management
                            plugin: the one of that name, or else the first that claims
                            it.'
                          properties:
                            env:
                              items:
                                description: Info is a named value.
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                required:
                                - name
                                - value
                                type: object
                              type: array
                            name:
                              type: string
                            parameters:
                              items:
                                description: JSON is a value whose shape the schema
                                  leaves open.
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                          type: object
                        ref:
                          description: Ref lets other sources read value files from
                            this one, as $ref/path.
                          type: string
                        repoURL:
                          type: string
                        tagPrefix:
                          type: string
                        targetRevision:
                          type: string
                      required:
                      - repoURL
                      type: object
                    type: array
                  syncOptions:
                    description: SyncOptions are Key=value strings, matched exactly.
                    items:
                      type: string
                    type: array
                  syncStrategy:
                    description: SyncStrategy runs hooks, unless Apply is set.
                    properties:
                      apply:
                        description: SyncForce lets a sync delete and create an object
                          whose update is refused.
                        properties:
                          force:
                            type: boolean
                        type: object
                      hook:
                        description: SyncForce lets a sync delete and create an object
                          whose update is refused.
                        properties:
                          force:
                            type: boolean
                        type: object
                    type: object
                type: object
            type: object
          spec:
            description: ApplicationSpec says what to deploy, where, and under which
              policy.
            properties:
              destination:
                description: Destination is a cluster, by server or by name, and the
                  namespace for objects that lack one.
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                  server:
                    type: string
                type: object
              ignoreDifferences:
                items:
                  description: IgnoreDifference names fields that never make an object
                    OutOfSync.
                  properties:
                    group:
                      type: string
                    jqPathExpressions:
                      items:
                        type: string
                      type: array
                    jsonPointers:
                      items:
                        type: string
                      type: array
                    kind:
                      type: string
                    managedFieldsManagers:
                      items:
                        type: string
                      type: array
                    name:
                      type: string
                    namespace:
                      type: string
                  required:
                  - kind
                  type: object
                type: array
              info:
                items:
                  description: Info is a named value.
                  properties:
                    name:
                      type: string
                    value:
                      type: string
                  required:
                  - name
                  - value
                  type: object
                type: array
              project:
                type: string
              revisionHistoryLimit:
                description: RevisionHistoryLimit is how many entries status.history
                  keeps. The default is 10.
                format: int64
                type: integer
              source:
                description: Source is a directory of a git repository or OCI artifact,
                  or a chart, at a revision.
                properties:
                  chart:
                    type: string
                  directory:
                    description: Directory holds the options of a directory of plain
                      manifests.
                    properties:
                      disableExtensionFilter:
                        type: boolean
                      exclude:
                        type: string
                      include:
                        type: string
                      jsonnet:
                        description: Jsonnet holds the inputs of .jsonnet files.
                        properties:
                          extVars:
                            items:
                              description: JsonnetVar is a string, or Jsonnet source
                                when Code is set.
                              properties:
                                code:
                                  type: boolean
                                name:
                                  type: string
                                value:
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                            type: array
                          libs:
                            items:
                              type: string
                            type: array
                          tlas:
                            items:
                              description: JsonnetVar is a string, or Jsonnet source
                                when Code is set.
                              properties:
                                code:
                                  type: boolean
                                name:
                                  type: string
                                value:
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                            type: array
                        type: object
                      recurse:
                        type: boolean
                    type: object
                  helm:
                    description: Helm holds the options of a chart.
                    properties:
                      apiVersions:
                        items:
                          type: string
                        type: array
                      fileParameters:
                        items:
                          description: HelmFileParameter is one --set-file.
                          properties:
                            name:
                              type: string
                            path:
                              type: string
                          type: object
                        type: array
                      ignoreMissingValueFiles:
                        type: boolean
                      kubeVersion:
                        type: string
                      namespace:
                        type: string
                      parameters:
                        items:
                          description: HelmParameter is one --set, or one --set-string
                            with ForceString.
                          properties:
                            forceString:
                              type: boolean
                            name:
                              type: string
                            value:
                              type: string
                          type: object
                        type: array
                      passCredentials:
                        type: boolean
                      releaseName:
                        type: string
                      skipCrds:
                        type: boolean
                      skipSchemaValidation:
                        type: boolean
                      skipTests:
                        type: boolean
                      valueFiles:
                        items:
                          type: string
                        type: array
                      values:
                        type: string
                      valuesObject:
                        description: ValuesObject hides Values.
                        x-kubernetes-preserve-unknown-fields: true
                      version:
                        type: string
                    type: object
                  kustomize:
                    description: Kustomize holds edits to the top kustomization.
                    properties:
                      apiVersions:
                        items:
                          type: string
                        type: array
                      commonAnnotations:
                        additionalProperties:
                          type: string
                        type: object
                      commonAnnotationsEnvsubst:
                        type: boolean
                      commonLabels:
                        additionalProperties:
                          type: string
                        type: object
                      components:
                        items:
                          type: string
                        type: array
                      forceCommonAnnotations:
                        type: boolean
                      forceCommonLabels:
                        type: boolean
                      ignoreMissingComponents:
                        type: boolean
                      images:
                        items:
                          type: string
                        type: array
                      kubeVersion:
                        type: string
                      labelIncludeTemplates:
                        type: boolean
                      labelWithoutSelector:
                        type: boolean
                      namePrefix:
                        type: string
                      nameSuffix:
                        type: string
                      namespace:
                        type: string
                      patches:
                        items:
                          description: KustomizePatch is an entry of a kustomization's
                            patches.
                          properties:
                            options:
                              additionalProperties:
                                type: boolean
                              type: object
                            patch:
                              type: string
                            path:
                              type: string
                            target:
                              description: KustomizeTarget picks the objects that
                                a patch applies to.
                              properties:
                                annotationSelector:
                                  type: string
                                group:
                                  type: string
                                kind:
                                  type: string
                                labelSelector:
                                  type: string
                                name:
                                  type: string
                                namespace:
                                  type: string
                                version:
                                  type: string
                              type: object
                          type: object
                        type: array
                      replicas:
                        items:
                          description: KustomizeReplica sets the replica count of
                            a workload.
                          properties:
                            count:
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                            name:
                              type: string
                          required:
                          - count
                          - name
                          type: object
                        type: array
                      version:
                        type: string
                    type: object
                  name:
                    type: string
                  path:
                    type: string
                  plugin:
                    description: 'Plugin has a source rendered by a config management
                      plugin: the one of that name, or else the first that claims
                      it.'
                    properties:
                      env:
                        items:
                          description: Info is a named value.
                          properties:
                            name:
                              type: string
                            value:
                              type: string
                          required:
                          - name
                          - value
                          type: object
                        type: array
                      name:
                        type: string
                      parameters:
                        items:
                          description: JSON is a value whose shape the schema leaves
                            open.
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                  ref:
                    description: Ref lets other sources read value files from this
                      one, as $ref/path.
                    type: string
                  repoURL:
                    type: string
                  tagPrefix:
                    type: string
                  targetRevision:
                    type: string
                required:
                - repoURL
                type: object
              sourceHydrator:
                description: SourceHydrator is kept only so that it can be refused
                  by name.
                x-kubernetes-preserve-unknown-fields: true
              sources:
                description: Sources, when not empty, hides Source.
                items:
                  description: Source is a directory of a git repository or OCI artifact,
                    or a chart, at a revision.
                  properties:
                    chart:
                      type: string
                    directory:
                      description: Directory holds the options of a directory of plain
                        manifests.
                      properties:
                        disableExtensionFilter:
                          type: boolean
                        exclude:
                          type: string
                        include:
                          type: string
                        jsonnet:
                          description: Jsonnet holds the inputs of .jsonnet files.
                          properties:
                            extVars:
                              items:
                                description: JsonnetVar is a string, or Jsonnet source
                                  when Code is set.
                                properties:
                                  code:
                                    type: boolean
                                  name:
                                    type: string
                                  value:
                                    type: string
                                required:
                                - name
                                - value
                                type: object
                              type: array
                            libs:
                              items:
                                type: string
                              type: array
                            tlas:
                              items:
                                description: JsonnetVar is a string, or Jsonnet source
                                  when Code is set.
                                properties:
                                  code:
                                    type: boolean
                                  name:
                                    type: string
                                  value:
                                    type: string
                                required:
                                - name
                                - value
                                type: object
                              type: array
                          type: object
                        recurse:
                          type: boolean
                      type: object
                    helm:
                      description: Helm holds the options of a chart.
                      properties:
                        apiVersions:
                          items:
                            type: string
                          type: array
                        fileParameters:
                          items:
                            description: HelmFileParameter is one --set-file.
                            properties:
                              name:
                                type: string
                              path:
                                type: string
                            type: object
                          type: array
                        ignoreMissingValueFiles:
                          type: boolean
                        kubeVersion:
                          type: string
                        namespace:
                          type: string
                        parameters:
                          items:
                            description: HelmParameter is one --set, or one --set-string
                              with ForceString.
                            properties:
                              forceString:
                                type: boolean
                              name:
                                type: string
                              value:
                                type: string
                            type: object
                          type: array
                        passCredentials:
                          type: boolean
                        releaseName:
                          type: string
                        skipCrds:
                          type: boolean
                        skipSchemaValidation:
                          type: boolean
                        skipTests:
                          type: boolean
                        valueFiles:
                          items:
                            type: string
                          type: array
                        values:
                          type: string
                        valuesObject:
                          description: ValuesObject hides Values.
                          x-kubernetes-preserve-unknown-fields: true
                        version:
                          type: string
                      type: object
                    kustomize:
                      description: Kustomize holds edits to the top kustomization.
                      properties:
                        apiVersions:
                          items:
                            type: string
                          type: array
                        commonAnnotations:
                          additionalProperties:
                            type: string
                          type: object
                        commonAnnotationsEnvsubst:
                          type: boolean
                        commonLabels:
                          additionalProperties:
                            type: string
                          type: object
                        components:
                          items:
                            type: string
                          type: array
                        forceCommonAnnotations:
                          type: boolean
                        forceCommonLabels:
                          type: boolean
                        ignoreMissingComponents:
                          type: boolean
                        images:
                          items:
                            type: string
                          type: array
                        kubeVersion:
                          type: string
                        labelIncludeTemplates:
                          type: boolean
                        labelWithoutSelector:
                          type: boolean
                        namePrefix:
                          type: string
                        nameSuffix:
                          type: string
                        namespace:
                          type: string
                        patches:
                          items:
                            description: KustomizePatch is an entry of a kustomization's
                              patches.
                            properties:
                              options:
                                additionalProperties:
                                  type: boolean
                                type: object
                              patch:
                                type: string
                              path:
                                type: string
                              target:
                                description: KustomizeTarget picks the objects that
                                  a patch applies to.
                                properties:
                                  annotationSelector:
                                    type: string
                                  group:
                                    type: string
                                  kind:
                                    type: string
                                  labelSelector:
                                    type: string
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                  version:
                                    type: string
                                type: object
                            type: object
                          type: array
                        replicas:
                          items:
                            description: KustomizeReplica sets the replica count of
                              a workload.
                            properties:
                              count:
                                anyOf:
                                - type: integer
                                - type: string
                                x-kubernetes-int-or-string: true
                              name:
                                type: string
                            required:
                            - count
                            - name
                            type: object
                          type: array
                        version:
                          type: string
                      type: object
                    name:
                      type: string
                    path:
                      type: string
                    plugin:
                      description: 'Plugin has a source rendered by a config management
                        plugin: the one of that name, or else the first that claims
                        it.'
                      properties:
                        env:
                          items:
                            description: Info is a named value.
                            properties:
                              name:
                                type: string
                              value:
                                type: string
                            required:
                            - name
                            - value
                            type: object
                          type: array
                        name:
                          type: string
                        parameters:
                          items:
                            description: JSON is a value whose shape the schema leaves
                              open.
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                    ref:
                      description: Ref lets other sources read value files from this
                        one, as $ref/path.
                      type: string
                    repoURL:
                      type: string
                    tagPrefix:
                      type: string
                    targetRevision:
                      type: string
                  required:
                  - repoURL
                  type: object
                type: array
              syncPolicy:
                description: SyncPolicy says when and how an app is synced.
                properties:
                  automated:
                    description: Automated turns auto-sync on by being present, unless
                      Enabled is false.
                    properties:
                      allowEmpty:
                        type: boolean
                      enabled:
                        type: boolean
                      prune:
                        type: boolean
                      selfHeal:
                        type: boolean
                    type: object
                  managedNamespaceMetadata:
                    description: NamespaceMetadata is put on the destination namespace
                      under CreateNamespace=true.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                  retry:
                    description: Retry says how often a failed sync is tried again.
                    properties:
                      backoff:
                        description: Backoff is the pause between retries. A duration
                          with no unit is seconds.
                        properties:
                          duration:
                            type: string
                          factor:
                            format: int64
                            type: integer
                          maxDuration:
                            type: string
                        type: object
                      limit:
                        description: Limit is the number of retries. A negative one
                          is endless.
                        format: int64
                        type: integer
                      refresh:
                        description: Refresh makes each retry resolve the revision
                          again.
                        type: boolean
                    type: object
                  syncOptions:
                    description: SyncOptions are Key=value strings, matched exactly.
                    items:
                      type: string
                    type: array
                type: object
            required:
            - destination
            - project
            type: object
          status:
            description: Status is written by the controller.
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
        required:
        - metadata
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
