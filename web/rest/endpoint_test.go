package rest

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func FuzzDeletionDoesNoMoreThanItsQuerySays(f *testing.F) {
	for _, seed := range []string{"cascade=false", "cascade=false;x", "cascade=true&cascade=false", "force=1&removeFinalizers=t", "cascade=false&%zz", "propagationPolicy=background"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var q deleteQuery
		if bind(&http.Request{URL: &url.URL{RawQuery: text}}, &q) != nil {
			return
		}
		req, err := q.request()
		said, _ := url.ParseQuery(text)
		pairs := strings.FieldsFunc(text, func(r rune) bool { return r == '&' || r == ';' })
		if err == nil && (slices.Contains(pairs, "cascade=false") && (!req.KeepResources || req.Force) ||
			req.Force && !said.Has("force") || req.RemoveFinalizers && (!req.Force || !said.Has("removeFinalizers"))) {
			t.Errorf("%q is read as %+v", text, req)
		}
	})
}
