image: example.com/vault:1.0.0
