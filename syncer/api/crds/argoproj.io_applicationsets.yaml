---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: applicationsets.argoproj.io
spec:
  group: argoproj.io
  names:
    kind: ApplicationSet
    listKind: ApplicationSetList
    plural: applicationsets
    shortNames:
    - appset
    - appsets
    singular: applicationset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.resourcesCount
      name: Apps
      type: integer
    - jsonPath: .status.health.status
      name: Health
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ApplicationSet makes an Application from a template for each
          result of its generators.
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
          spec:
            description: SetSpec says which apps to make, and how far they are kept
              so.
            properties:
              applyNestedSelectors:
                description: 'ApplyNestedSelectors has no effect: selectors apply
                  at every depth.'
                type: boolean
              generators:
                description: Generators are checked when they run, so that one Headway
                  lacks is refused by name rather than pruned.
                items:
                  description: JSON is a value whose shape the schema leaves open.
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              goTemplate:
                type: boolean
              goTemplateOptions:
                items:
                  type: string
                type: array
              ignoreApplicationDifferences:
                items:
                  description: IgnoreAppDifference names fields that a set does not
                    update, on one app or, without a Name, on all.
                  properties:
                    jqPathExpressions:
                      items:
                        type: string
                      type: array
                    jsonPointers:
                      items:
                        type: string
                      type: array
                    name:
                      type: string
                  type: object
                type: array
              preservedFields:
                description: PreservedFields are keys that a set leaves as it finds
                  them on an app.
                properties:
                  annotations:
                    items:
                      type: string
                    type: array
                  labels:
                    items:
                      type: string
                    type: array
                type: object
              strategy:
                description: SetStrategy is the order in which a set's apps are synced
                  and deleted.
                properties:
                  deletionOrder:
                    description: DeletionOrder is AllAtOnce, the default, or Reverse.
                    type: string
                  rollingSync:
                    description: RollingSync lists the steps of a rollout.
                    properties:
                      steps:
                        items:
                          description: RolloutStep picks apps by their labels.
                          properties:
                            matchExpressions:
                              items:
                                description: MatchExpression tests a label with the
                                  operator In or NotIn.
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                type: object
                              type: array
                            maxUpdate:
                              anyOf:
                              - type: integer
                              - type: string
                              description: MaxUpdate is how many of the step's apps
                                update at a time, as a count or a percentage. The
                                default is all.
                              x-kubernetes-int-or-string: true
                          type: object
                        type: array
                    type: object
                  type:
                    description: Type is AllAtOnce, the default, or RollingSync.
                    type: string
                type: object
              syncPolicy:
                description: SetSyncPolicy limits what a set does to its apps.
                properties:
                  applicationsSync:
                    enum:
                    - create-only
                    - create-update
                    - create-delete
                    - sync
                    type: string
                  preserveResourcesOnDeletion:
                    description: PreserveResourcesOnDeletion leaves the resources
                      finalizer off the apps.
                    type: boolean
                type: object
              template:
                description: SetTemplate is an Application whose strings may hold
                  parameters.
                properties:
                  metadata:
                    description: TemplateMetadata is the metadata that a set gives
                      its apps.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      finalizers:
                        items:
                          type: string
                        type: array
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      name:
                        type: string
                      namespace:
                        description: 'Namespace has no effect: apps are made in the
                          namespace of their set.'
                        type: string
                    type: object
                  spec:
                    description: ApplicationSpec says what to deploy, where, and under
                      which policy.
                    properties:
                      destination:
                        description: Destination is a cluster, by server or by name,
                          and the namespace for objects that lack one.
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
                          description: IgnoreDifference names fields that never make
                            an object OutOfSync.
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
                        description: Source is a directory of a git repository or
                          OCI artifact, or a chart, at a revision.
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
                                description: Jsonnet holds the inputs of .jsonnet
                                  files.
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
                                  description: HelmParameter is one --set, or one
                                    --set-string with ForceString.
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
                            description: 'Plugin has a source rendered by a config
                              management plugin: the one of that name, or else the
                              first that claims it.'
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
                      sourceHydrator:
                        description: SourceHydrator is kept only so that it can be
                          refused by name.
                        x-kubernetes-preserve-unknown-fields: true
                      sources:
                        description: Sources, when not empty, hides Source.
                        items:
                          description: Source is a directory of a git repository or
                            OCI artifact, or a chart, at a revision.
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
                                  description: Jsonnet holds the inputs of .jsonnet
                                    files.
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
                                    description: HelmParameter is one --set, or one
                                      --set-string with ForceString.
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
                                    description: KustomizeReplica sets the replica
                                      count of a workload.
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
                              description: 'Plugin has a source rendered by a config
                                management plugin: the one of that name, or else the
                                first that claims it.'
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
                              description: Ref lets other sources read value files
                                from this one, as $ref/path.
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
                            description: Automated turns auto-sync on by being present,
                              unless Enabled is false.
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
                            description: NamespaceMetadata is put on the destination
                              namespace under CreateNamespace=true.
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
                            description: Retry says how often a failed sync is tried
                              again.
                            properties:
                              backoff:
                                description: Backoff is the pause between retries.
                                  A duration with no unit is seconds.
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
                                description: Limit is the number of retries. A negative
                                  one is endless.
                                format: int64
                                type: integer
                              refresh:
                                description: Refresh makes each retry resolve the
                                  revision again.
                                type: boolean
                            type: object
                          syncOptions:
                            description: SyncOptions are Key=value strings, matched
                              exactly.
                            items:
                              type: string
                            type: array
                        type: object
                    required:
                    - destination
                    - project
                    type: object
                required:
                - metadata
                - spec
                type: object
              templatePatch:
                description: TemplatePatch is rendered as one text, read as YAML and
                  merged into each app.
                type: string
            required:
            - generators
            - template
            type: object
          status:
            description: SetStatus is what the controller last saw and did.
            properties:
              applicationStatus:
                description: ApplicationStatus is each app's place in a rollout.
                items:
                  description: RolloutStatus is one app's place in a rollout.
                  properties:
                    application:
                      type: string
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    status:
                      description: RolloutCode is how far an app has come in a rollout.
                      type: string
                    step:
                      description: Step counts from "1", and is "-1" for an app in
                        no step.
                      type: string
                    targetRevisions:
                      items:
                        type: string
                      type: array
                  required:
                  - application
                  - message
                  - status
                  - step
                  - targetRevisions
                  type: object
                type: array
              conditions:
                items:
                  description: SetCondition is one verdict on a set.
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      description: SetConditionType names something that is true or
                        false of a set.
                      type: string
                  required:
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              health:
                description: HealthStatus is a health code with its reason.
                properties:
                  lastTransitionTime:
                    format: date-time
                    type: string
                  message:
                    type: string
                  status:
                    description: HealthCode says whether an object works. The empty
                      code means that its kind has no health.
                    type: string
                type: object
              resources:
                description: Resources are the set's apps. The list is cut when ResourcesCount
                  is larger.
                items:
                  description: ResourceStatus is the verdict on one object of an app.
                  properties:
                    group:
                      type: string
                    health:
                      description: HealthStatus is a health code with its reason.
                      properties:
                        lastTransitionTime:
                          format: date-time
                          type: string
                        message:
                          type: string
                        status:
                          description: HealthCode says whether an object works. The
                            empty code means that its kind has no health.
                          type: string
                      type: object
                    hook:
                      type: boolean
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    requiresDeletionConfirmation:
                      type: boolean
                    requiresPruning:
                      type: boolean
                    status:
                      description: SyncCode says whether live state equals desired
                        state.
                      type: string
                    syncWave:
                      format: int64
                      type: integer
                    version:
                      type: string
                  type: object
                type: array
              resourcesCount:
                format: int64
                type: integer
            type: object
        required:
        - metadata
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
