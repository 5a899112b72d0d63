---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: appprojects.argoproj.io
spec:
  group: argoproj.io
  names:
    kind: AppProject
    listKind: AppProjectList
    plural: appprojects
    shortNames:
    - appproj
    - appprojs
    singular: appproject
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: AppProject limits what its apps may deploy, from where, to where
          and when.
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
            description: ProjectSpec holds a project's rules.
            properties:
              clusterResourceBlacklist:
                items:
                  description: KindPattern matches objects by globs.
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                  type: object
                type: array
              clusterResourceWhitelist:
                description: ClusterResourceWhitelist allows nothing when it is empty.
                items:
                  description: KindPattern matches objects by globs.
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                  type: object
                type: array
              description:
                type: string
              destinationServiceAccounts:
                items:
                  description: DestinationServiceAccount is the ServiceAccount that
                    syncs impersonate at a destination.
                  properties:
                    defaultServiceAccount:
                      type: string
                    namespace:
                      type: string
                    server:
                      type: string
                  required:
                  - defaultServiceAccount
                  - server
                  type: object
                type: array
              destinations:
                items:
                  description: Destination is a cluster, by server or by name, and
                    the namespace for objects that lack one.
                  properties:
                    name:
                      type: string
                    namespace:
                      type: string
                    server:
                      type: string
                  type: object
                type: array
              namespaceResourceBlacklist:
                items:
                  description: KindPattern matches objects by globs.
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                  type: object
                type: array
              namespaceResourceWhitelist:
                description: NamespaceResourceWhitelist allows everything when it
                  is absent.
                items:
                  description: KindPattern matches objects by globs.
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                  type: object
                type: array
              orphanedResources:
                description: OrphanedResources asks for a report of objects in the
                  destination namespace that no app tracks.
                properties:
                  ignore:
                    items:
                      description: KindPattern matches objects by globs.
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                      type: object
                    type: array
                  warn:
                    type: boolean
                type: object
              permitOnlyProjectScopedClusters:
                type: boolean
              roles:
                items:
                  description: ProjectRole is a set of permissions inside one project.
                  properties:
                    description:
                      type: string
                    groups:
                      items:
                        type: string
                      type: array
                    jwtTokens:
                      items:
                        description: RoleToken records an issued token. A token that
                          is not listed is revoked.
                        properties:
                          exp:
                            format: int64
                            type: integer
                          iat:
                            format: int64
                            type: integer
                          id:
                            type: string
                        required:
                        - iat
                        type: object
                      type: array
                    name:
                      type: string
                    policies:
                      items:
                        type: string
                      type: array
                  required:
                  - name
                  type: object
                type: array
              signatureKeys:
                description: SignatureKeys demands that the revision of each git source
                  is signed by one of them.
                items:
                  description: SignatureKey names a GnuPG key.
                  properties:
                    keyID:
                      type: string
                  required:
                  - keyID
                  type: object
                type: array
              sourceIntegrity:
                description: SourceIntegrity can demand signed commits too.
                x-kubernetes-preserve-unknown-fields: true
              sourceNamespaces:
                items:
                  type: string
                type: array
              sourceRepos:
                items:
                  type: string
                type: array
              syncWindows:
                items:
                  description: SyncWindow is a recurring time in which syncs are allowed
                    or denied.
                  properties:
                    andOperator:
                      type: boolean
                    applications:
                      items:
                        type: string
                      type: array
                    clusters:
                      items:
                        type: string
                      type: array
                    description:
                      type: string
                    duration:
                      type: string
                    kind:
                      type: string
                    manualSync:
                      type: boolean
                    namespaces:
                      items:
                        type: string
                      type: array
                    schedule:
                      type: string
                    syncOverrun:
                      type: boolean
                    timeZone:
                      type: string
                  type: object
                type: array
            type: object
          status:
            description: ProjectStatus lists issued tokens.
            properties:
              jwtTokensByRole:
                additionalProperties:
                  description: RoleTokens are the tokens of one role.
                  properties:
                    items:
                      items:
                        description: RoleToken records an issued token. A token that
                          is not listed is revoked.
                        properties:
                          exp:
                            format: int64
                            type: integer
                          iat:
                            format: int64
                            type: integer
                          id:
                            type: string
                        required:
                        - iat
                        type: object
                      type: array
                  type: object
                type: object
            type: object
        required:
        - metadata
        - spec
        type: object
    served: true
    storage: true
