apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: log-shipper
spec:
  selector:
    matchLabels:
      app: log-shipper
  template:
    metadata:
      labels:
        app: log-shipper
      annotations:
        sandbox/start-after: 2s
        sandbox/log: "listening on :2020"
    spec:
      containers:
        - name: log-shipper
          image: registry.example.com/log-shipper:3.2.1
          ports:
            - containerPort: 2020
