# Flows run in this pod, and send their jobs to the Dask scheduler.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefect-worker
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: prefect-worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: prefect-worker
        app.kubernetes.io/part-of: dissensus
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      shareProcessNamespace: true  # The pod's first process then reaps orphans.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
      containers:
        - name: worker
          image: dissensus
          args: [prefect, worker, start, --pool=dissensus, --type=process, --install-policy=never, --with-healthcheck]
          env:
            - {name: DISSENSUS_CLUSTER, value: "tcp://dissensus-scheduler:8786"}
          envFrom:
            - secretRef: {name: store}
            - secretRef: {name: prefect}
          # No liveness probe: it would kill a running flow whenever the Prefect server is unreachable.
          readinessProbe:
            httpGet: {path: /health, port: 8080}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /home/dissensus}
            - {name: tmp, mountPath: /tmp}
