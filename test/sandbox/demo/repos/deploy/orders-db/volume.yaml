apiVersion: v1
kind: PersistentVolume
metadata:
  name: orders-db
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity:
    storage: 5Gi
  hostPath:
    path: /var/lib/orders-db
