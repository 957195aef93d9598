resources:
  - cook.yaml
configMapGenerator:
  - name: menu
    literals: [soup=leek]
