apiVersion: v1
kind: ConfigMap
metadata: {name: a}
data: {value: "1"}
