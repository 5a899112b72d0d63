image: registry.example.com/checkout
tag: 2.7.4
replicas: 2
