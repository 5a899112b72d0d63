package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

const pageSize = "500"

// errNoList keeps some other JSON, as a proxy may send, from passing for a list with nothing in it.
var errNoList = errors.New("the answer is not a list of objects")

// listPages calls each for every item, and returns the list's resource version.
// It holds one item at a time, as a page of large Secrets can take hundreds of megabytes.
func listPages(ctx context.Context, c caller, r call, each func(json.RawMessage) error) (string, error) {
	query := url.Values{"limit": {pageSize}}
	maps.Copy(query, r.query)
	r.method, r.query = http.MethodGet, query
	for {
		var page metav1.ListMeta
		if err := c.do(ctx, r, func(body io.Reader) error { return readPage(json.NewDecoder(body), &page, each) }); err != nil {
			return "", err
		}
		if page.Continue == "" {
			return page.ResourceVersion, nil
		}
		query.Set("continue", page.Continue)
	}
}

func (c *Cluster) listObjects(ctx context.Context, r call, each func(*unstructured.Unstructured)) (string, error) {
	return listPages(ctx, c, r, func(item json.RawMessage) error {
		obj := &unstructured.Unstructured{}
		if err := kjson.Unmarshal(item, &obj.Object); err != nil {
			return err
		}
		obj.SetGroupVersionKind(r.resource.GroupVersionKind) // Items of built-in kinds come without.
		each(obj)
		return nil
	})
}

func readPage(dec *json.Decoder, page *metav1.ListMeta, each func(json.RawMessage) error) error {
	if start, err := dec.Token(); start != json.Delim('{') {
		return cmp.Or(err, errNoList)
	}
	lacking := errNoList
	for dec.More() {
		key, err := dec.Token()
		if err != nil {
			return err
		}
		switch key {
		case "items":
			err, lacking = readItems(dec, each), nil
		case "metadata":
			err = dec.Decode(page)
		default:
			err = dec.Decode(&json.RawMessage{})
		}
		if err != nil {
			return err
		}
	}
	// Only the closing brace tells a whole list from one that was cut.
	_, err := dec.Token()
	return cmp.Or(err, lacking)
}

func readItems(dec *json.Decoder, each func(json.RawMessage) error) error {
	switch start, err := dec.Token(); {
	case err != nil, start == nil:
		return err
	case start != json.Delim('['):
		return errNoList
	}
	var item json.RawMessage
	for dec.More() {
		if err := dec.Decode(&item); err != nil {
			return err
		}
		if err := each(item); err != nil {
			return err
		}
	}
	_, err := dec.Token()
	return err
}

func selecting(labelSelector string) url.Values {
	if labelSelector == "" {
		return url.Values{}
	}
	return url.Values{"labelSelector": {labelSelector}}
}
