package rest

import (
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"headway/web/argo"
	"headway/web/rpc"
)

func FuzzDeletionDoesNoMoreThanItsQuerySays(f *testing.F) {
	for _, seed := range []string{"cascade=false", "cascade=false;x", "cascade=true&cascade=false", "force=1&removeFinalizers=t", "cascade=false&%zz", "propagationPolicy=background"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var q argo.DeleteRequest
		if bind(&http.Request{URL: &url.URL{RawQuery: text}}, rpc.Route{}, reflect.ValueOf(&q).Elem()) != nil {
			return
		}
		req, err := q.Request()
		said, _ := url.ParseQuery(text)
		pairs := strings.FieldsFunc(text, func(r rune) bool { return r == '&' || r == ';' })
		if err == nil && (slices.Contains(pairs, "cascade=false") && (!req.KeepResources || req.Force) ||
			req.Force && !said.Has("force") || req.RemoveFinalizers && (!req.Force || !said.Has("removeFinalizers"))) {
			t.Errorf("%q is read as %+v", text, req)
		}
	})
}
