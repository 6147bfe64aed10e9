# Two parameter servers and two workers, on plain Kubernetes. docs/schedulers.md says what it needs.
apiVersion: v1
kind: Service
metadata:
  name: digits
spec:
  # Headless, so that each pod has a name of its own, such as digits-ps-0.digits.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: digits}
  ports: [{name: grpc, port: 2222}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: digits
data:
  # One address for each completion of the two Jobs.
  cluster: >-
    {"ps": ["digits-ps-0.digits:2222", "digits-ps-1.digits:2222"],
    "worker": ["digits-worker-0.digits:2222", "digits-worker-1.digits:2222"]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: digits-ps
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 20
  template:
    metadata:
      labels: {app: digits}
    spec:
      subdomain: digits
      restartPolicy: OnFailure
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      containers:
        - name: task
          image: tensorweir:0.1.0
          args:
            - parameter_server
            - --bind=$(POD_IP):2222
            - --logdir=/logs/digits
            - --data=/usr/local/share/digits
            - --token-file=/secret/token
            - --sync
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: INDEX
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
            - name: CLUSTER
              valueFrom: {configMapKeyRef: {name: digits, key: cluster}}
            - name: TF_CONFIG
              value: '{"cluster": $(CLUSTER), "task": {"type": "ps", "index": $(INDEX)}}'
          ports: [{name: grpc, containerPort: 2222}]
          readinessProbe: {grpc: {port: 2222}}
          resources: {requests: {cpu: "1", memory: 256Mi}}
          volumeMounts:
            - {name: logs, mountPath: /logs}
            - {name: token, mountPath: /secret, readOnly: true}
      volumes:
        - {name: logs, persistentVolumeClaim: {claimName: weir-logs}}
        - {name: token, secret: {secretName: weir-token}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: digits-worker
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 20
  template:
    metadata:
      labels: {app: digits}
    spec:
      subdomain: digits
      restartPolicy: OnFailure
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      containers:
        - name: task
          image: tensorweir:0.1.0
          args:
            - parameter_server
            - --bind=$(POD_IP):2222
            - --logdir=/logs/digits
            - --data=/usr/local/share/digits
            - --token-file=/secret/token
            - --sync
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: INDEX
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
            - name: CLUSTER
              valueFrom: {configMapKeyRef: {name: digits, key: cluster}}
            - name: TF_CONFIG
              value: '{"cluster": $(CLUSTER), "task": {"type": "worker", "index": $(INDEX)}}'
          ports: [{name: grpc, containerPort: 2222}]
          readinessProbe: {grpc: {port: 2222}}
          resources: {requests: {cpu: "1", memory: 256Mi}}
          volumeMounts:
            - {name: logs, mountPath: /logs}
            - {name: token, mountPath: /secret, readOnly: true}
      volumes:
        - {name: logs, persistentVolumeClaim: {claimName: weir-logs}}
        - {name: token, secret: {secretName: weir-token}}
