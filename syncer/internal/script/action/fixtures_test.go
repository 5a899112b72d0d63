package action

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	customizations "github.com/argoproj/argo-cd/v3/resource_customizations"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"headway/syncer/internal/script"
	"headway/syncer/model"
)

func readFixture[T any](t *testing.T, directory, file string) (value T) {
	t.Helper()
	data, err := fs.ReadFile(customizations.Embedded, path.Join(directory, file))
	if err == nil {
		err = yaml.Unmarshal(data, &value)
	}
	if err != nil {
		t.Fatalf("%s/%s: %v", directory, file, err)
	}
	return value
}

type fixtureSuite struct {
	DiscoveryTests []struct {
		InputPath string
		Result    []model.OfferedAction
	}
	ActionTests []actionFixture
}

type actionFixture struct {
	Action, InputPath, ExpectedOutputPath, ExpectedErrorMessage string
	Parameters                                                  map[string]string
}

func TestEveryFixtureOfArgoCDGetsItsResult(t *testing.T) {
	files, _ := fs.Glob(customizations.Embedded, "*/*/actions/*_test.yaml")
	discoveries, runs := 0, 0
	for _, file := range files {
		directory := path.Dir(file)
		suite := readFixture[fixtureSuite](t, directory, path.Base(file))
		discoveries, runs = discoveries+len(suite.DiscoveryTests), runs+len(suite.ActionTests)
		for _, test := range suite.DiscoveryTests {
			got, err := Catalog(nil).List(t.Context(), &unstructured.Unstructured{Object: readFixture[map[string]any](t, directory, test.InputPath)})
			if err != nil || (len(got) == 0 && len(test.Result) > 0) {
				t.Errorf("%s/%s: got %v, %v", directory, test.InputPath, got, err)
			}
			// As in Argo CD's own test, a fixture may name actions that are not offered.
			for _, action := range got {
				if !slices.ContainsFunc(test.Result, func(want model.OfferedAction) bool { return cmp.Equal(action, want) }) {
					t.Errorf("%s/%s: got %+v, want one of %+v", directory, test.InputPath, action, test.Result)
				}
			}
		}
		for _, test := range suite.ActionTests {
			t.Run(path.Join(directory, test.Action, test.InputPath), func(t *testing.T) { checkAction(t, directory, test) })
		}
	}
	t.Logf("%d discovery and %d action fixtures", discoveries, runs)
	if discoveries < 50 || runs < 100 {
		t.Error("most fixtures were not found")
	}
}

func checkAction(t *testing.T, directory string, test actionFixture) {
	obj := &unstructured.Unstructured{Object: readFixture[map[string]any](t, directory, test.InputPath)}
	// Some fixtures run an action that is disabled for their object. An empty customization turns discovery off.
	catalog := Catalog{script.Target(obj.GroupVersionKind().GroupKind()): {}}
	changes, err := catalog.Run(t.Context(), obj, model.ResourceAction(test.Action), test.Parameters)
	if test.ExpectedErrorMessage != "" {
		if err == nil || !strings.HasSuffix(err.Error(), test.ExpectedErrorMessage) {
			t.Errorf("got %v, want %s", err, test.ExpectedErrorMessage)
		}
		return
	}
	if err != nil {
		t.Fatal(err)
	}
	want := []any{readFixture[any](t, directory, test.ExpectedOutputPath)}
	if wrapped, ok := want[0].([]any); ok {
		want = nil
		for _, item := range wrapped {
			want = append(want, item.(map[string]any)["unstructuredObj"])
		}
	}
	if len(changes) != len(want) {
		t.Fatalf("got %d changes, want %d", len(changes), len(want))
	}
	for i, change := range changes {
		if diff := cmp.Diff(normalized(want[i].(map[string]any)), normalized(change.Object.Object)); diff != "" {
			t.Errorf("the result differs (-want +got):\n%s", diff)
		}
	}
}

// normalized leaves out what the fixtures' results lack or have from a cluster, and Argo CD's own test skips too.
func normalized(obj map[string]any) any {
	for _, field := range []string{"generation", "resourceVersion", "selfLink", "uid"} {
		unstructured.RemoveNestedField(obj, "metadata", field)
	}
	switch obj["kind"] {
	case "Deployment":
		delete(obj, "status")
	case "Workflow":
		unstructured.RemoveNestedField(obj, "metadata", "labels", "workflows.argoproj.io/cron-workflow")
	}
	for _, key := range []string{"workflows.argoproj.io/scheduled-time", "numaflow.numaproj.io/allowed-resume-strategies", "cnpg.io/reconciliationLoop"} {
		unstructured.RemoveNestedField(obj, "metadata", "annotations", key)
	}
	return timeless(obj)
}

// moment matches the times that actions write, also in the names of what they create.
var moment = regexp.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?Z?|-\d{8,14}$`)

// timeless also drops fields that are null or empty.
func timeless(value any) any {
	switch value := value.(type) {
	case string:
		return moment.ReplaceAllString(value, "TIME")
	case int64:
		return float64(value)
	case []any:
		for i := range value {
			value[i] = timeless(value[i])
		}
	case map[string]any:
		for key := range value {
			value[key] = timeless(value[key])
			if fields, isMap := value[key].(map[string]any); value[key] == nil || (isMap && len(fields) == 0) {
				delete(value, key)
			}
		}
	}
	return value
}
