{{- if include "toolberth.bundlesValkey" . }}
{{- $this := list . "valkey" }}
{{- $name := include "toolberth.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "toolberth.metadata" $this | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  {{- include "toolberth.metadata" $this | nindent 2 }}
spec:
  selector:
    {{- include "toolberth.selector" $this | nindent 4 }}
  ports:
    - {name: tcp-valkey, port: 6379, targetPort: valkey, appProtocol: tcp}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "toolberth.metadata" $this | nindent 2 }}
  annotations: {toolberth.dev/storage: {{ quote .Values.valkey.storage.size }}}
spec:
  serviceName: {{ $name }}-valkey
  selector:
    matchLabels:
      {{- include "toolberth.selector" $this | nindent 6 }}
  template:
    metadata:
      # Without the chart's version, so that an upgrade of Toolberth does not restart it.
      labels:
        {{- merge (include "toolberth.selector" $this | fromYaml) .Values.valkey.podLabels | toYaml | nindent 8 }}
      {{- with .Values.valkey.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "toolberth.pod" $this | nindent 6 }}
      containers:
        - name: valkey
          image: {{ include "toolberth.valkeyImage" . | quote }}
          # The password stays out of the arguments. Each change reaches the disk before it is acknowledged, since a
          # forgotten claim could run a write twice.
          command:
            - sh
            - -c
            - |
              exec valkey-server - <<END
              requirepass $PASSWORD
              dir /data
              save ""
              appendonly yes
              appendfsync always
              maxmemory {{ .Values.valkey.maxMemory }}
              maxmemory-policy noeviction
              END
          env:
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: {{ $name }}-keys, key: valkey-password}}
            {{- include "toolberth.items" .Values.valkey.extraEnv | indent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          ports:
            - {name: valkey, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: valkey}
            periodSeconds: 2
          resources:
            {{- toYaml .Values.valkey.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- include "toolberth.items" .Values.valkey.extraVolumeMounts | indent 12 }}
      {{- with .Values.valkey.extraVolumes }}
      volumes: {{ toJson . }}
      {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.valkey.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ include "toolberth.templateSize" . | quote }}}}
{{- end }}
