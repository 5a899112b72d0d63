apiVersion: apps/v1
kind: Deployment
metadata:
  name: image-cache
spec:
  replicas: 2
  selector:
    matchLabels:
      app: image-cache
  template:
    metadata:
      labels:
        app: image-cache
      annotations:
        sandbox/start-after: 2s
        sandbox/log: "listening on :8080"
    spec:
      containers:
        - name: image-cache
          image: registry.example.com/image-cache:1.2.0
          ports:
            - containerPort: 8080
---
apiVersion: v1
kind: Service
metadata:
  name: image-cache
spec:
  selector:
    app: image-cache
  ports:
    - port: 80
      targetPort: 8080
