package fields

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	var obj map[string]any
	if err := yaml.Unmarshal([]byte(text), &obj); err != nil {
		t.Fatal(err)
	}
	return obj
}

func TestDiff(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{"{a: 1, b: {c: 2}}", "{a: 1, b: {c: 3}, d: 4}", "[b.c d]"},
		{"{a: {}}", "{}", "[a]"},
		{"{resources: {limits: {cpu: 1000m, memory: 1Gi}}, limits: 1000m}", "{resources: {limits: {cpu: 1, memory: 1G}}, limits: 1}", "[limits resources.limits.memory]"},
		{"{a: [p, q]}", "{a: [p, r, s]}", "[a[1] a[2]]"},
		{"{a: [{name: p}, {name: q, v: 1}]}", "{a: [{name: q, v: 2}]}", "[a[0] a[1].v]"},
		{"{a: [{name: p}, {name: q}]}", "{a: [{name: q}, {name: p}]}", "[a]"},
	} {
		if got := fmt.Sprint(Diff(parse(t, c.before), parse(t, c.after))); got != c.want {
			t.Errorf("from %s to %s: got %s, want %s", c.before, c.after, got, c.want)
		}
	}
}

func TestOverlayReadsQuantitiesOnlyWhereTheyAre(t *testing.T) {
	live := parse(t, "{limits: {cpu: '1'}, data: {cpu: '1'}}")
	got := Diff(live, Overlay(live, parse(t, "{limits: {cpu: 1000m}, data: {cpu: 1000m}, unset: false}"), nil))
	if fmt.Sprint(got) != "[data.cpu]" {
		t.Errorf("got %v, want [data.cpu]", got)
	}
}

func anyValue(depth int) *rapid.Generator[any] {
	text := rapid.SampledFrom([]string{"a", "b", "c"}).AsAny()
	if depth == 0 {
		return text
	}
	return rapid.OneOf(text, object(depth-1).AsAny(), rapid.SliceOfN(anyValue(depth-1), 0, 3).AsAny())
}

func object(depth int) *rapid.Generator[map[string]any] {
	return rapid.MapOfN(rapid.SampledFrom([]string{"name", "a/b", "~1", "0", ""}), anyValue(depth), 0, 3)
}

func TestPathsHoldForAnyObject(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := object(3).Draw(t, "a"), object(3).Draw(t, "b")
		if differ := len(Diff(a, b)) > 0; differ == reflect.DeepEqual(a, b) {
			t.Fatalf("Diff found %v", Diff(a, b))
		}
		all := Select(a, func(Path, any) bool { return true })
		for _, path := range all {
			if again, ok := Resolve(a, path.Pointer()); !ok || !reflect.DeepEqual(again, path) {
				t.Fatalf("%s resolves to %v", path.Pointer(), again)
			}
			Has(b, a, path)
			Copy(b, a, path)
		}
		if got := Extract(a, all); !reflect.DeepEqual(got, a) {
			t.Fatalf("all fields make %v", got)
		}
		count := func(obj any, text string) int {
			return len(Select(obj, func(_ Path, value any) bool { return value == text }))
		}
		rest := runtime.DeepCopyJSON(a)
		Remove(rest, Select(a, func(_ Path, value any) bool { return value == "a" }))
		if count(rest, "a") != 0 || count(rest, "b") != count(a, "b") {
			t.Fatalf("removing each \"a\" leaves %v", rest)
		}
	})
}

// Argo CD ignores a field by a JSON patch that removes it.
func FuzzPointersAgreeWithJSONPatch(f *testing.F) {
	f.Add(`{"a/b":{"~1":[1,{"0":2}]}}`, "/a~1b/~01/1/0")
	f.Add(`{"a":[1,2]}`, "/a/-")
	f.Add(`{"a":[1,2]}`, "/a/01")
	f.Fuzz(func(t *testing.T, document, pointer string) {
		var obj, want map[string]any
		// The library reads an empty key as the whole of its parent.
		if json.Unmarshal([]byte(document), &obj) != nil || obj == nil || !utf8.ValidString(pointer) ||
			!strings.HasPrefix(pointer, "/") || strings.Contains(pointer+"/", "//") {
			return
		}
		clean, _ := json.Marshal(obj)
		removal, _ := json.Marshal([]map[string]string{{"op": "remove", "path": pointer}})
		patch, err := jsonpatch.DecodePatch(removal)
		if err != nil {
			t.Fatal(err)
		}
		patched, err := patch.ApplyWithOptions(clean, &jsonpatch.ApplyOptions{})
		path, found := Resolve(obj, pointer)
		if found != (err == nil) {
			t.Fatalf("Resolve gives %v, and the patch %v", path, err)
		}
		if Remove(obj, []Path{path}); found && (json.Unmarshal(patched, &want) != nil || !reflect.DeepEqual(obj, want)) {
			t.Errorf("got %v, want %s", obj, patched)
		}
	})
}

// What a local comparison has applied, it must find applied.
func FuzzOverlayLeavesNothingToDo(f *testing.F) {
	f.Add(`{"a":[{"name":"p","v":1},{"name":"q"}],"limits":{"cpu":"1"}}`, `{"a":[{"name":"q","v":2}],"limits":{"cpu":"1000m"}}`)
	f.Add(`{"resources":{"limits":{"cpu":"1"}}}`, `{"resources":{"limits":{"cpu":"1e999999999"}}}`)
	f.Fuzz(func(t *testing.T, liveText, desiredText string) {
		var live, desired map[string]any
		if json.Unmarshal([]byte(liveText), &live) != nil || json.Unmarshal([]byte(desiredText), &desired) != nil || live == nil {
			return
		}
		spareNone := func(Path) bool { return false }
		once := Overlay(live, desired, spareNone)
		if left := Diff(once, Overlay(once, desired, spareNone)); len(left) > 0 {
			t.Errorf("after %v, these still differ: %v", once, left)
		}
		if there, back := Diff(live, once), Diff(once, live); (len(there) == 0) != (len(back) == 0) {
			t.Errorf("the way there changes %v, and the way back %v", there, back)
		}
	})
}
