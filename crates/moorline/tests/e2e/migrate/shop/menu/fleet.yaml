defaultNamespace: shop
dependsOn:
  - name: shop-banner
