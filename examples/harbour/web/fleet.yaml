defaultNamespace: web
dependsOn:
  - name: harbour-balancer
