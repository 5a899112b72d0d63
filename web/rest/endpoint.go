package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"

	"github.com/go-chi/chi/v5"

	"headway/syncer/model"
	"headway/web/auth"
	"headway/web/service"
)

const jsonType = "application/json"

// endpoint is a route, with what the OpenAPI document says of it.
type endpoint struct {
	method, pattern, summary string
	rule                     auth.Rule
	handler
}

// handler serves a route. Once it has begun to write, it returns nil.
type handler struct {
	serve func(http.ResponseWriter, *http.Request) error
	// params is a struct with fields tagged "query" or "path". body and reply are nil where there is none.
	params, body, reply reflect.Type
	// media is the type of a reply that is not one JSON value.
	media string
}

// none stands for no parameters, or for the reply {}.
type none struct{}

// typed makes a handler of a function of the request's parameters.
func typed[P, R any](answer func(context.Context, P) (R, error)) handler {
	h := raw(jsonType, func(w http.ResponseWriter, r *http.Request, params P) error {
		reply, err := answer(r.Context(), params)
		if err != nil {
			return err
		}
		return writeJSON(w, reply)
	})
	h.reply = reflect.TypeFor[R]()
	return h
}

// typedBody makes a handler of a function of the request's parameters and JSON body.
func typedBody[P, B, R any](answer func(context.Context, P, B) (R, error)) handler {
	h := raw(jsonType, func(w http.ResponseWriter, r *http.Request, params P) error {
		var body B
		if err := readJSON(r, &body); err != nil {
			return err
		}
		reply, err := answer(r.Context(), params, body)
		if err != nil {
			return err
		}
		return writeJSON(w, reply)
	})
	h.body, h.reply = reflect.TypeFor[B](), reflect.TypeFor[R]()
	return h
}

// raw makes a handler of a function that writes its own reply.
func raw[P any](media string, serve func(http.ResponseWriter, *http.Request, P) error) handler {
	return handler{params: reflect.TypeFor[P](), media: media, serve: func(w http.ResponseWriter, r *http.Request) error {
		var params P
		if err := bind(r, &params); err != nil {
			return err
		}
		return serve(w, r, params)
	}}
}

// onApp makes a handler of a request that needs nothing but the app's ID, and answers {}.
func onApp(do func(ctx context.Context, id string) error) handler {
	return typed(func(ctx context.Context, _ none) (none, error) { return none{}, do(ctx, service.AppOf(ctx).ID) })
}

func writeJSON[T any](w http.ResponseWriter, reply T) error {
	data, err := json.Marshal(reply)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", jsonType)
	_, _ = w.Write(append(data, '\n')) // The caller has left.
	return nil
}

// readJSON takes no body for an empty object.
func readJSON[T any](r *http.Request, into *T) error {
	data, err := io.ReadAll(r.Body)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fmt.Errorf("the body is over the limit of %d bytes: %w", tooLarge.Limit, err)
	}
	if err == nil && len(data) > 0 {
		if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != jsonType {
			return errMediaType
		}
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return model.Errorf(model.Invalid, "the body is not the JSON that this route takes: %w", err)
	}
	return nil
}

// bind fills in the fields of params that are tagged "query" or "path".
func bind[P any](r *http.Request, params *P) error {
	// Request.URL.Query drops a pair that it cannot read, and "cascade=false;x" must not come to mean a cascade.
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return model.Errorf(model.Invalid, "the query cannot be read: %w", err)
	}
	value := reflect.ValueOf(params).Elem()
	for _, field := range reflect.VisibleFields(value.Type()) {
		name := field.Tag.Get("query")
		texts := query[name]
		if key := field.Tag.Get("path"); key != "" {
			if text := pathParam(r, key); text != "" {
				name, texts = key, []string{text}
			}
		}
		if name == "" || len(texts) == 0 {
			continue
		}
		if field.Type.Kind() != reflect.Slice && len(slices.Compact(slices.Clone(texts))) > 1 {
			return model.Errorf(model.Invalid, "the parameter %s is given more than once, with different values", name)
		}
		if expected := set(value.FieldByIndex(field.Index), texts); expected != "" {
			return model.Errorf(model.Invalid, "the parameter %s must be %s, not %q", name, expected, texts[0])
		}
	}
	return nil
}

// pathParam undoes the escapes that chi leaves in when the path has an escaped slash, as one with a URL in it does.
func pathParam(r *http.Request, key string) string {
	text := chi.URLParam(r, key)
	if plain, err := url.PathUnescape(text); err == nil && r.URL.RawPath != "" {
		return plain
	}
	return text
}

// set returns what it expected, if the text is not that.
func set(field reflect.Value, texts []string) (expected string) {
	var err error
	switch target := field.Addr().Interface().(type) {
	case *string:
		*target = texts[0]
	case **string:
		*target = &texts[0]
	case *[]string:
		*target = texts
	case *bool:
		*target, err = strconv.ParseBool(texts[0])
		expected = "true or false"
	case **bool:
		*target = new(bool)
		return set(field.Elem(), texts)
	case *int64:
		*target, err = strconv.ParseInt(texts[0], 10, 64)
		expected = "a whole number"
	}
	if err != nil {
		return expected
	}
	return ""
}

// List is Argo CD's envelope for a collection.
type List[T any] struct {
	Metadata none `json:"metadata"`
	Items    []T  `json:"items"`
}

// listOf gives [] rather than null for no items, which jq's .items[] needs.
func listOf[T any](items []T) List[T] { return List[T]{Items: append([]T{}, items...)} }

// Integer is a whole number that may be quoted, as Argo CD's API takes one.
type Integer int64

// UnmarshalJSON reads 7 and "7" alike.
func (n *Integer) UnmarshalJSON(data []byte) error {
	var number json.Number
	if err := json.Unmarshal(data, &number); err != nil || number == "" {
		return err
	}
	value, err := number.Int64()
	*n = Integer(value)
	return err
}
