package model

import "testing"

func FuzzParseRefReadsBackAsItsKey(f *testing.F) {
	for _, key := range []string{"apps/Deployment/shop/web", "/Namespace//shop", "///", "a/b/c/d/e"} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		switch ref, err := ParseRef(key); {
		case err != nil && CodeOf(err) != Invalid:
			t.Errorf("the error %v has the code %d; want Invalid", err, CodeOf(err))
		case err == nil && (ref.Key() != key || ref.Kind == "" || ref.Name == ""):
			t.Errorf("%q was read as %#v", key, ref)
		}
	})
}
