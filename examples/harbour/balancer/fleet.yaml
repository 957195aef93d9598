defaultNamespace: balancer
helm:
  chart: chart
  releaseName: balancer
  values:
    controller:
      logLevel: info
