defaultNamespace: shop
correctDrift:
  enabled: true
