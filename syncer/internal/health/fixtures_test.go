package health_test

import (
	"io/fs"
	"path"
	"strings"
	"testing"

	customizations "github.com/argoproj/argo-cd/v3/resource_customizations"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"headway/syncer/api"
	"headway/syncer/model"
)

func readFixture(t *testing.T, file string, into any) {
	t.Helper()
	data, err := fs.ReadFile(customizations.Embedded, file)
	if err == nil {
		err = yaml.Unmarshal(data, into)
	}
	if err != nil {
		t.Fatalf("%s: %v", file, err)
	}
}

func TestEveryFixtureOfArgoCDGetsItsStatus(t *testing.T) {
	scripts, _ := fs.Glob(customizations.Embedded, "*/*/health.lua")
	count := 0
	for _, script := range scripts {
		var suite struct {
			Tests []struct {
				InputPath    string
				HealthStatus model.Health
			}
		}
		readFixture(t, path.Join(path.Dir(script), "health_test.yaml"), &suite)
		for _, test := range suite.Tests {
			count++
			file, want, obj := path.Join(path.Dir(script), test.InputPath), test.HealthStatus, &unstructured.Unstructured{}
			readFixture(t, file, &obj.Object)
			if obj.GetDeletionTimestamp() != nil {
				// Argo CD calls such an object Progressing without asking its script, unless it is a hook.
				if got := builtIn.Of(obj); got.Status != api.Progressing {
					t.Errorf("%s is being deleted, and is %s", file, got.Status)
				}
				if want.Status == api.Progressing {
					continue
				}
				obj.SetFinalizers([]string{api.FinalizerHook})
			}
			got := builtIn.Of(obj)
			_, ownWords := kubernetesKinds[obj.GroupVersionKind().GroupKind().String()]
			if got.Status != want.Status || got.Err != nil || !got.Gates && got.Status != "" || !ownWords && !strings.HasSuffix(got.Message, want.Message) {
				t.Errorf("%s\n got %+v\nwant %+v", file, got, want)
			}
		}
	}
	t.Logf("%d fixtures of %d scripts", count, len(scripts))
	if len(scripts) < 200 || count < 1000 {
		t.Error("most fixtures were not found")
	}
}
