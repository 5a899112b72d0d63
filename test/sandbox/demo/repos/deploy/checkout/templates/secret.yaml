apiVersion: v1
kind: Secret
metadata:
  name: payments
stringData:
  API_KEY: only-for-the-demo
