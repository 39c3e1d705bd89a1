# The orders example on Kubernetes. Set the image and the brokers, and first:
#   kubectl create secret generic orders --from-literal=token="$(openssl rand -hex 32)"
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: orders
spec:
  serviceName: orders-pods
  replicas: 3
  podManagementPolicy: Parallel # or the first pod restores all state before the second starts
  selector:
    matchLabels: {app.kubernetes.io/name: orders}
  template:
    metadata:
      labels: {app.kubernetes.io/name: orders}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8081"}
    spec:
      terminationGracePeriodSeconds: 30 # above the shutdown timeout
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: orders}
      containers:
        - name: app
          image: orders:1
          env:
            - {name: WEIR_BROKERS, value: "kafka:9092"}
            - {name: WEIR_APP_ID, value: orders}
            - {name: WEIR_INSTANCE_ID, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: WEIR_TOKEN, valueFrom: {secretKeyRef: {name: orders, key: token}}}
            - {name: WEIR_LISTEN, value: ":8080"} # the pod's address is advertised
            - {name: WEIR_PROBE_LISTEN, value: ":8081"}
            - {name: WEIR_STATE_DIR, value: /state/weir}
            - {name: WEIR_STANDBYS, value: "1"}
            - {name: WEIR_SHUTDOWN_TIMEOUT, value: 25s}
            - {name: WEIR_MEMORY, value: 256MiB}
            - {name: GOMEMLIMIT, value: 640MiB}
          ports:
            - {name: endpoint, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
          resources:
            requests: {cpu: "1", memory: 768Mi}
            limits: {memory: 768Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
# Gives the pods their names.
apiVersion: v1
kind: Service
metadata:
  name: orders-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: orders}
  ports:
    - {name: probes, port: 8081}
---
# Queries and the console, from any instance that is ready.
apiVersion: v1
kind: Service
metadata:
  name: orders
spec:
  selector: {app.kubernetes.io/name: orders}
  ports:
    - {name: endpoint, port: 8080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: orders
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: orders}
