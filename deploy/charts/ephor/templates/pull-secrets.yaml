{{- range $name, $login := .Values.imagePullSecrets }}
{{- $auth := dict "auth" (printf "%v:%v" $login.username $login.password | b64enc) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "ephor.metadata" (list (dict "root" $ "component" "config") $name nil) | nindent 2 }}
type: kubernetes.io/dockerconfigjson
data:
  .dockerconfigjson: {{ dict "auths" (dict $login.registry $auth) | toJson | b64enc }}
{{- end }}
