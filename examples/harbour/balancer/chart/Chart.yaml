apiVersion: v2
name: balancer
description: A controller whose CRD ships with a placeholder for its webhook's CA
version: 1.0.0
