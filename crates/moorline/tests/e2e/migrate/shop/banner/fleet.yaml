defaultNamespace: shop
helm:
  values:
    lines: {text: open, extra: sale}
