{{/* A webhook server's two Secrets, when the controller is not to make them itself. Takes a controller. */}}

{{- define "ephor.certificates" }}
{{- $service := .env.KYVERNO_SVC }}
{{- $namespace := include "ephor.namespace" .root }}
{{- $host := printf "%s.%s.svc" $service $namespace }}
{{- $names := list $service (printf "%s.%s" $service $namespace) $host }}
{{- $secrets := dict "ca" (printf "%s.kyverno-tls-ca" $host) "pair" (printf "%s.kyverno-tls-pair" $host) }}
{{- if and (.values.certManager).enabled .values.createSelfSignedCert }}
{{- fail (printf "the %s has both certManager.enabled and createSelfSignedCert; turn one off" .component) }}
{{- else if .values.createSelfSignedCert }}
{{- $ca := genCA (printf "*.%s.svc" $namespace) 1024 }}
{{- range $part, $made := dict "ca" $ca "pair" (genSignedCert $host nil $names 1024 $ca) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "ephor.metadata" (list $ (get $secrets $part) nil) | nindent 2 }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $made.Cert }}
  tls.key: {{ b64enc $made.Key }}
{{- end }}
{{- else if (.values.certManager).enabled }}
{{- $settings := .values.certManager }}
{{- $issuers := dict (printf "%s-ca-issuer" .name) (dict "ca" (dict "secretName" $secrets.ca)) }}
{{- $root := $settings.issuerRef }}
{{- if $settings.createSelfSignedIssuer }}
{{- $root = dict "kind" "Issuer" "name" (printf "%s-selfsigned-issuer" .name) }}
{{- $_ := set $issuers $root.name (dict "selfSigned" dict) }}
{{- else if not $root.name }}
{{- fail (printf "the %s needs certManager.issuerRef.name when createSelfSignedIssuer is false" .component) }}
{{- end }}
{{- range $name, $spec := $issuers }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "ephor.metadata" (list $ $name nil) | nindent 2 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- $key := dict "algorithm" $settings.algorithm "encoding" "PKCS8" }}
{{- /* The default size is RSA's. For a curve, cert-manager then picks its own. */}}
{{- if eq (eq $settings.algorithm "RSA") (gt (int $settings.size) 521) }}{{ $_ := set $key "size" (int $settings.size) }}{{ end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "ephor.metadata" (list . (printf "%s-ca" .name) nil) | nindent 2 }}
spec:
  {{- toYaml $settings.ca | nindent 2 }}
  isCA: true
  commonName: {{ printf "%s-ca" .name | trunc 64 }}
  secretName: {{ $secrets.ca }}
  {{- /* A renewed CA must still vouch for the serving certificate, which cert-manager does not issue again. */}}
  privateKey: {{- merge (dict "rotationPolicy" "Never") $key | toYaml | nindent 4 }}
  issuerRef: {{- toYaml $root | nindent 4 }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "ephor.metadata" (list . (printf "%s-tls" .name) nil) | nindent 2 }}
spec:
  {{- toYaml $settings.tls | nindent 2 }}
  dnsNames: {{- toYaml $names | nindent 4 }}
  usages: [server auth, digital signature, key encipherment]
  secretName: {{ $secrets.pair }}
  privateKey: {{- toYaml $key | nindent 4 }}
  issuerRef: {kind: Issuer, name: {{ .name }}-ca-issuer}
{{- end }}
{{- end }}
