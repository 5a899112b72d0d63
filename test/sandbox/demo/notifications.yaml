apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-notifications-cm
data:
  service.webhook.terminal: |
    url: RECEIVER_URL
  subscriptions: |
    - recipients: [terminal]
      triggers: [on-stuck, on-recovered, on-rolled-back]
