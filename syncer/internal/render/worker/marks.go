package worker

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// mostPatterns keeps an object's annotation small. Past it, all of the object is hidden.
const mostPatterns = 200

// Marks say where decrypted values went, whatever a chart did to them on the way.
type Marks struct {
	// Fields has an entry for every object, with the manifest.Pattern of each field that holds one. A Secret's data needs none.
	Fields map[model.Ref][]string
	// Texts are to be masked in messages.
	Texts []string
}

// tracer compares a render with one in which every decrypted value is another.
type tracer struct {
	values []string
	// public is what does not depend on them.
	public []byte
	texts  map[string]bool

	object   map[string]any
	patterns []string
}

// mark finds the Marks of a finished build. If the other render fails, all that is no Secret is taken to hold decrypted values.
func (b *build) mark(job Job) error {
	job.Helm3 = false
	other := newBuild(job, b.ask)
	other.trees, other.own, other.sops.scramble = b.trees, b.own, true
	real, scrambled := b.output.Manifests, other.run().Manifests
	t := &tracer{values: b.sops.values, texts: map[string]bool{}}
	for _, m := range real {
		t.public = fmt.Appendln(t.public, m.Ref.Key(), m.Version)
	}
	for _, m := range scrambled {
		if !m.Ref.Is("", "Secret") {
			t.public = append(t.public, m.JSON...)
		}
	}
	b.output.Marks.Fields = map[model.Ref][]string{}
	for i, m := range real {
		at := slices.IndexFunc(scrambled, func(s *manifest.Manifest) bool { return s.Ref == m.Ref && s.GenerateName == m.GenerateName })
		if at < 0 && len(scrambled) == len(real) && scrambled[i].Ref.Kind == m.Ref.Kind {
			if at = i; b.isNamedAfterValue(m) {
				return fmt.Errorf("%s: the name of a %s holds a decrypted value, and names cannot be masked; move that value to a file that is not encrypted", m.Origin, m.Ref.Kind)
			}
		}
		var counterpart map[string]any
		if at >= 0 {
			counterpart = scrambled[at].Object().Object
		}
		b.output.Marks.Fields[m.Ref] = append(b.output.Marks.Fields[m.Ref], t.trace(m, counterpart)...)
	}
	for _, value := range t.values {
		t.add(value, shortestWord)
	}
	b.output.Marks.Texts = slices.Sorted(maps.Keys(t.texts))
	return nil
}

func (b *build) isNamedAfterValue(m *manifest.Manifest) bool {
	return slices.ContainsFunc(b.sops.inChart, func(value string) bool {
		return len(value) >= shortestWord && strings.Contains(m.Ref.Namespace+"/"+m.Ref.Name+m.GenerateName, strings.ToLower(value))
	})
}

// trace returns the patterns of one object. counterpart may be nil.
func (t *tracer) trace(m *manifest.Manifest, counterpart map[string]any) []string {
	t.object, t.patterns = m.Object().Object, nil
	var parts []fields.Path
	for key := range t.object {
		if !m.Ref.Is("", "Secret") && !slices.Contains([]string{"apiVersion", "kind", "metadata"}, key) {
			parts = append(parts, fields.Path{key})
		}
	}
	parts = append(parts, fields.Path{"metadata", "labels"}, fields.Path{"metadata", "annotations"})
	var changed []string
	for _, path := range parts {
		mine, has := fields.Get(t.object, path)
		if theirs, _ := fields.Get(counterpart, path); has && !reflect.DeepEqual(mine, theirs) {
			changed = append(changed, path.Pointer())
			t.compare(path, path.Pointer(), mine, theirs)
		}
	}
	if len(t.patterns) > mostPatterns {
		t.patterns = changed
	}
	return slices.Compact(slices.Sorted(slices.Values(t.patterns)))
}

// compare goes down for as long as the two have the same shape. Past that, keys and lengths may come from values too.
func (t *tracer) compare(path fields.Path, pattern string, mine, theirs any) {
	if reflect.DeepEqual(mine, theirs) {
		return
	}
	myMap, isMap := mine.(map[string]any)
	theirMap, _ := theirs.(map[string]any)
	myList, isList := mine.([]any)
	theirList, _ := theirs.([]any)
	switch {
	case isMap && slices.Equal(slices.Sorted(maps.Keys(myMap)), slices.Sorted(maps.Keys(theirMap))):
		for key, value := range myMap {
			t.compare(path.With(key), pattern+manifest.KeyStep(key), value, theirMap[key])
		}
	case isList && len(myList) == len(theirList):
		for i, item := range myList {
			step := manifest.ItemStep(item)
			if step != manifest.ItemStep(theirList[i]) {
				step = manifest.ItemStep(nil)
			}
			t.compare(path.With(i), pattern+step, item, theirList[i])
		}
	default:
		t.patterns = append(t.patterns, pattern)
		t.addWords(mine, theirs != nil)
	}
}

// addWords takes what a message might quote of a value. Where there is nothing to compare with, most short words are harmless.
func (t *tracer) addWords(value any, compared bool) {
	shortest := shortestWord
	if compared {
		shortest = shortestSecret
	}
	visit := func(text string) {
		for word := range strings.FieldsSeq(text) {
			t.add(word, shortest)
		}
		for _, decrypted := range t.values {
			if strings.Contains(text, decrypted) {
				t.add(decrypted, shortestSecret)
			}
		}
	}
	fields.Walk([]any{value}, func(path fields.Path, inner any) {
		if key, isKey := path[len(path)-1].(string); isKey {
			visit(key)
		}
		switch inner.(type) {
		case string, int64, float64:
			visit(fmt.Sprint(inner))
		}
	})
}

func (t *tracer) add(text string, shortest int) {
	if text = strings.TrimSpace(text); len(text) < shortest || t.texts[text] {
		return
	}
	if quoted, _ := json.Marshal(text); !bytes.Contains(t.public, quoted[1:len(quoted)-1]) { // Any string can be encoded.
		t.texts[text], t.texts[base64.StdEncoding.EncodeToString([]byte(text))] = true, true
	}
}
