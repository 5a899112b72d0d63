package bench

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"headway/test/e2e/harness"
)

const configMapBytes = 500

func appName(i int) string { return fmt.Sprintf("app-%04d", i) }

// objects returns the ten manifests of one app, by file name. The version is in the first ConfigMap.
func objects(version string) harness.Files {
	files := harness.Files{
		"deployment.yaml": strings.Replace(harness.Deployment("web", "registry.example.com/web:1.0"), "spec:\n", "spec:\n  replicas: 0\n", 1),
		"service.yaml":    strings.Replace(harness.Service("web"), "spec:\n", "spec:\n  clusterIP: None\n", 1),
		"account.yaml":    "apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: web\n",
		"secret.yaml":     "apiVersion: v1\nkind: Secret\nmetadata:\n  name: web\nstringData:\n  password: only-for-the-benchmark\n",
	}
	for i := range 6 {
		name := fmt.Sprintf("config-%d", i)
		files[name+".yaml"], version = configMap(name, version), ""
	}
	return files
}

func configMap(name, version string, annotations ...harness.Annotation) string {
	return harness.ConfigMap(name, strings.Repeat("x", configMapBytes)+version, annotations...)
}

// tools give an app's files for each kind of source.
var tools = []func(version string) harness.Files{
	objects,
	func(version string) harness.Files {
		files, kustomization := objects(version), "resources:\n"
		for _, name := range slices.Sorted(maps.Keys(files)) {
			kustomization += "- " + name + "\n"
		}
		files["kustomization.yaml"] = kustomization
		return files
	},
	func(version string) harness.Files {
		files := objects("{{ .Values.version }}").Under("templates")
		files["Chart.yaml"] = "apiVersion: v2\nname: web\nversion: 1.0.0\n"
		files["values.yaml"] = fmt.Sprintf("version: %q\n", version)
		return files
	},
}

func appFiles(i int, version string) harness.Files {
	return tools[i%len(tools)](version).Under("apps/" + appName(i))
}
