package rest

import (
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"headway/web/service"
)

var update = flag.Bool("update", false, "write docs/openapi.json")

const openAPIFile = "../../docs/openapi.json"

func TestOpenAPIFileDescribesEveryRoute(t *testing.T) {
	api := New(Config{Service: service.New(nil, nil)})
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
	for _, route := range api.Routes() {
		op := doc.Paths[route.Pattern][strings.ToLower(route.Method)]
		if op == nil || op.Summary == "" {
			t.Fatalf("%s %s is not described", route.Method, route.Pattern)
		}
		seen := map[string]bool{}
		for _, p := range op.Parameters {
			if seen[p.In+p.Name] {
				t.Errorf("%s %s has the parameter %s twice", route.Method, route.Pattern, p.Name)
			}
			seen[p.In+p.Name] = true
		}
	}
}
