resources:
  - cache.yaml
  - web.yaml
  - hooks.yaml
images:
  - name: registry.example.com/storefront
    newTag: 4.12.0
configMapGenerator:
  - name: web
    literals:
      - CURRENCY=EUR
      - PAGE_SIZE=24
