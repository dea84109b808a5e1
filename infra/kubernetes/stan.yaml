# The worker that runs the Stan fit, on a dedicated node.
apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata:
  name: dissensus-stan
  labels:
    app.kubernetes.io/part-of: dissensus
spec:
  cluster: dissensus
  worker:
    replicas: 1
    spec:
      nodeSelector:
        dissensus/role: stan
      tolerations:
        - {key: dissensus/role, value: stan, effect: NoSchedule}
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
          args:
            - dask
            - worker
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=$(CORES)
            - --resources=stan=1
            - --memory-limit=0
            - --no-dashboard
          env:
            - name: CORES
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
          envFrom:
            - configMapRef: {name: one-thread}
            - secretRef: {name: store}
          resources:
            requests: {cpu: "7", memory: 8Gi}  # Stan's threads: on an 8-core node, one core is reserved for the system.
            limits: {memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /home/dissensus}
            - {name: tmp, mountPath: /tmp}
