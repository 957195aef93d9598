controller:
  image: example.com/balancer:1.0.0
  logLevel: warn
