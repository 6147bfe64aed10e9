# Two parameter servers and two workers, under Kubeflow's training operator. docs/schedulers.md says what it needs.
# The operator makes the Services and TF_CONFIG. It looks for the names `tensorflow` and `tfjob-port`.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: digits
spec:
  successPolicy: AllWorkers
  runPolicy: {backoffLimit: 20, cleanPodPolicy: Running}
  tfReplicaSpecs:
    PS:
      replicas: 2
      restartPolicy: OnFailure
      template:
        spec:
          securityContext: {runAsNonRoot: true, fsGroup: 10001}
          containers:
            - name: tensorflow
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
              ports: [{name: tfjob-port, containerPort: 2222}]
              readinessProbe: {grpc: {port: 2222}}
              resources: {requests: {cpu: "1", memory: 256Mi}}
              volumeMounts:
                - {name: logs, mountPath: /logs}
                - {name: token, mountPath: /secret, readOnly: true}
          volumes:
            - {name: logs, persistentVolumeClaim: {claimName: weir-logs}}
            - {name: token, secret: {secretName: weir-token}}
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template:
        spec:
          securityContext: {runAsNonRoot: true, fsGroup: 10001}
          containers:
            - name: tensorflow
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
              ports: [{name: tfjob-port, containerPort: 2222}]
              readinessProbe: {grpc: {port: 2222}}
              resources: {requests: {cpu: "1", memory: 256Mi}}
              volumeMounts:
                - {name: logs, mountPath: /logs}
                - {name: token, mountPath: /secret, readOnly: true}
          volumes:
            - {name: logs, persistentVolumeClaim: {claimName: weir-logs}}
            - {name: token, secret: {secretName: weir-token}}
