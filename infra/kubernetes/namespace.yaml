apiVersion: v1
kind: Namespace
metadata:
  name: dissensus
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Dask executes arbitrary code from its clients, so only the stack's own pods may connect to any pod here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: own-pods-only
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/part-of: dissensus
---
# The operator asks the scheduler to retire workers when a group shrinks.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: operator-to-scheduler
spec:
  podSelector:
    matchLabels:
      dask.org/component: scheduler
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: dask-operator
          podSelector:
            matchLabels:
              app.kubernetes.io/name: dask-kubernetes-operator
      ports:
        - port: 8786
        - port: 8787
