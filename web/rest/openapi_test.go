package rest

import (
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"headway/web/argo"
	"headway/web/service"
)

var update = flag.Bool("update", false, "write docs/openapi.json")

const openAPIFile = "../../docs/openapi.json"

func TestOpenAPIFileDescribesEveryRoute(t *testing.T) {
	useCases := service.New(nil, nil)
	api := New(Config{Service: useCases, Methods: argo.Methods(useCases, "")})
	want, err := json.MarshalIndent(describe(api.endpoints), "", " ")
	if err != nil {
		t.Fatal(err)
	}
	if want = append(want, '\n'); *update {
		if err := os.WriteFile(openAPIFile, want, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(openAPIFile)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), strings.ReplaceAll(string(got), "\r\n", "\n")); diff != "" {
		t.Errorf("docs/openapi.json is out of date; run: go test ./web/rest -update\n%s", diff)
	}

	var doc document
	if err := json.Unmarshal(got, &doc); err != nil {
		t.Fatal(err)
	}
	for _, route := range api.endpoints {
		op := doc.Paths[route.path()][strings.ToLower(route.Verb)]
		if op == nil || op.Summary == "" {
			t.Fatalf("%s %s is not described", route.Verb, route.path())
		}
		seen := map[string]bool{}
		for _, p := range op.Parameters {
			if seen[p.In+p.Name] {
				t.Errorf("%s %s has the parameter %s twice", route.Verb, route.path(), p.Name)
			}
			seen[p.In+p.Name] = true
		}
	}
}
