package diff

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/itchyny/gojq"
	"k8s.io/apimachinery/pkg/runtime"

	"headway/syncer/internal/kube/fields"
	"headway/syncer/model"
)

// Argo CD ignores what an expression picks by deleting it with jq. Each letter of spelling is one piece of the expression.
func FuzzExpressionsPickWhatJQDeletes(f *testing.F) {
	pieces := []string{".a", ".b", "[]?", "[0]", "[-1]", "[5]", "[1:]", "[:-1]", "[-9:2]", "[2:1]", `select(.name? == "x")`, `["a/b"]`}
	f.Add(`{"a":[{"name":"x","b":1},{"name":"y","b":2}]}`, []byte{2, 10, 1})
	f.Add(`{"a":[{"b":1},{"b":2},{"b":3}]}`, []byte{6, 2, 1})
	f.Add(`{"a":[1,2,3,4]}`, []byte{6, 7})
	f.Fuzz(func(t *testing.T, document string, spelling []byte) {
		var obj map[string]any
		if json.Unmarshal([]byte(document), &obj) != nil || obj == nil || len(spelling) > 12 {
			return
		}
		expression := ".a"
		for _, letter := range spelling {
			expression += " | " + strings.Replace(pieces[int(letter)%len(pieces)], "[", ".[", 1)
		}
		query, err := gojq.Parse("del(" + expression + ")")
		if err != nil {
			t.Fatal(err)
		}
		want, _ := query.Run(runtime.DeepCopyJSON(obj)).Next()
		paths, err := evaluate(t.Context(), expression, obj)
		if err != nil {
			t.Fatal(err)
		}
		fields.Remove(obj, paths)
		if _, tripped := want.(error); !tripped && !reflect.DeepEqual(any(obj), want) {
			t.Errorf("%s leaves %v, want %v", expression, obj, want)
		}
	})
}

func FuzzADiffTellsNothingOfASecretsValues(f *testing.F) {
	f.Add(`{"data":{"a":"x","b":"y"}}`, `{"data":{"a":"x","b":"z"},"stringData":["x"]}`)
	f.Add(`{"metadata":{"stringData":{"a":"x"}},"Data":"x"}`, `{"data":{"a":{"b":["x"]}}}`)
	s := settingsOf(nil)
	f.Fuzz(func(t *testing.T, beforeText, afterText string) {
		// shown is the diff after a mark is added to each text that may be a value, which keeps equal ones equal.
		shown := func(mark string) string {
			var secrets [2]map[string]any
			for i, text := range []string{beforeText, afterText} {
				if json.Unmarshal([]byte(text), &secrets[i]) != nil {
					return ""
				}
				fields.Walk(secrets[i], func(path fields.Path, value any) {
					public := slices.Contains([]any{"apiVersion", "kind", "metadata", "type", "immutable"}, path[0])
					misplaced := len(path) > 1 && path[0] == "metadata" && (path[1] == "data" || path[1] == "stringData")
					key, isKey := path[len(path)-1].(string)
					if text, ok := value.(string); ok && isKey && (!public || misplaced) {
						fields.Map(secrets[i], path[:len(path)-1]...)[key] = text + mark
					}
				})
			}
			before, after := sides(model.Ref{Kind: "Secret"}, secrets[0], secrets[1], nil, s)
			return before + after
		}
		if one, other := shown("1"), shown("2"); one != other {
			t.Errorf("other values give another diff:\n%s\n%s", one, other)
		}
	})
}
