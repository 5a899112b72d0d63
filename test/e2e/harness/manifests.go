package harness

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/client-go/rest"

	"headway/syncer/api"
	"headway/test/sandbox/kubelet"
)

// Annotation is an annotation of a manifest. Those of the kubelet go on the pod template.
type Annotation struct{ Key, Value string }

// Wave puts an object in a sync wave.
func Wave(n int) Annotation { return Annotation{api.AnnotationSyncWave, strconv.Itoa(n)} }

// Hook makes an object a hook.
func Hook(phase api.Phase) Annotation { return Annotation{api.AnnotationHook, string(phase)} }

// ObjectOptions sets an object's sync options, such as "Prune=false".
func ObjectOptions(options string) Annotation { return Annotation{api.AnnotationSyncOptions, options} }

// RunFor makes a Job's pod run for a while, such as "10s".
func RunFor(duration string) Annotation { return Annotation{kubelet.RunForAnnotation, duration} }

// split returns the annotations of an object and of its pods, each as a YAML map.
func split(annotations []Annotation) (object, pod string) {
	for _, a := range annotations {
		entry := fmt.Sprintf("%q: %q, ", a.Key, a.Value)
		if strings.HasPrefix(a.Key, "sandbox/") {
			pod += entry
		} else {
			object += entry
		}
	}
	return "{" + strings.TrimSuffix(object, ", ") + "}", "{" + strings.TrimSuffix(pod, ", ") + "}"
}

// Documents joins manifests into one file.
func Documents(manifests ...string) string { return strings.Join(manifests, "\n---\n") }

// ConfigMap returns the manifest of a ConfigMap with the one key "value".
func ConfigMap(name, value string, annotations ...Annotation) string {
	object, _ := split(annotations)
	return fmt.Sprintf(`apiVersion: v1
kind: ConfigMap
metadata:
  name: %s
  annotations: %s
data:
  value: %q
`, name, object, value)
}

// Deployment returns the manifest of a Deployment with one pod. The image's tag can choose a kubelet.Behavior.
func Deployment(name, image string, annotations ...Annotation) string {
	object, pod := split(annotations)
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata:
  name: %[1]s
  annotations: %[3]s
spec:
  selector:
    matchLabels: {app: %[1]s}
  template:
    metadata:
      labels: {app: %[1]s}
      annotations: %[4]s
    spec:
      containers:
      - name: main
        image: %[2]q
`, name, image, object, pod)
}

// Job returns the manifest of a Job that is not retried. The image's tag can choose a kubelet.Behavior.
func Job(name, image string, annotations ...Annotation) string {
	object, pod := split(annotations)
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata:
  name: %[1]s
  annotations: %[3]s
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations: %[4]s
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: %[2]q
`, name, image, object, pod)
}

// Service returns the manifest of a Service for the pods of the Deployment of that name.
func Service(name string, annotations ...Annotation) string {
	object, _ := split(annotations)
	return fmt.Sprintf(`apiVersion: v1
kind: Service
metadata:
  name: %[1]s
  annotations: %[2]s
spec:
  selector: {app: %[1]s}
  ports:
  - {name: http, port: 80}
`, name, object)
}

// Settings returns the manifest of argocd-cm with these keys.
func Settings(data map[string]string) string {
	text := `apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  labels: {app.kubernetes.io/part-of: argocd}
data:
`
	for key, value := range data {
		text += fmt.Sprintf("  %q: %q\n", key, value)
	}
	return text
}

// ClusterSecret returns the manifest that registers the server of config, with its token, as a destination.
func ClusterSecret(name string, config *rest.Config) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Secret
metadata:
  name: cluster-%[1]s
  labels: {argocd.argoproj.io/secret-type: cluster}
stringData:
  name: %[1]s
  server: %[2]s
  config: '{"bearerToken": %[3]q, "tlsClientConfig": {"caData": %[4]q}}'
`, name, config.Host, config.BearerToken, base64.StdEncoding.EncodeToString(config.CAData))
}
