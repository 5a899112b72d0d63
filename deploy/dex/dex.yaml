apiVersion: v1
kind: ServiceAccount
metadata:
  name: argocd-dex-server
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: argocd-dex-server
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [argocd-cm]
    verbs: [get]
  # Add each Secret that dex.config names as $NAME:KEY.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [argocd-secret, argocd-dex-server-tls]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: argocd-dex-server
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: argocd-dex-server}
subjects:
  - {kind: ServiceAccount, name: argocd-dex-server}
---
apiVersion: v1
kind: Service
metadata:
  name: argocd-dex-server
spec:
  ports:
    - {name: http, port: 5556, targetPort: 5556}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-dex-server
spec:
  # Dex keeps its keys and codes in memory, so there can be only one.
  replicas: 1
  selector: {}
  template:
    spec:
      serviceAccountName: argocd-dex-server
      securityContext:
        runAsNonRoot: true
        runAsUser: 1001
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: copy
          image: registry.example.com/headway
          args: [copy, /shared/headway]
          securityContext: &locked
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: shared, mountPath: /shared}
      containers:
        - name: dex
          # Name Dex's own image under "images" in an overlay.
          image: registry.example.com/dex
          command: [/shared/headway, dex]
          ports:
            - containerPort: 5556
          securityContext: *locked
          volumeMounts:
            - {name: shared, mountPath: /shared}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: shared
          emptyDir: {}
        - name: tmp
          emptyDir: {medium: Memory}
