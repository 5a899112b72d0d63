package rest

import (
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
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rpc"
)

// besideBody are the parameters that the query may give when the body is the whole request.
var besideBody = []string{"appNamespace", "project", "validate"}

// bind fills in a request from the body, the query and the path. Fields go by their JSON names.
func bind(r *http.Request, route rpc.Route, request reflect.Value) error {
	// Request.URL.Query drops a pair that it cannot read, and "cascade=false;x" must not come to mean a cascade.
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return model.Errorf(model.Invalid, "the query cannot be read: %w", err)
	}
	if route.Body != "" {
		if err := readJSON(r, fieldAt(request, route.Body).Addr().Interface()); err != nil {
			return err
		}
	}
	for _, name := range queryNames(route, request.Type()) {
		if err := set(request, name, query[name]); err != nil {
			return err
		}
	}
	values := pathValues(r)
	for i, match := range placeholder.FindAllStringSubmatch(route.Pattern, -1) {
		name := match[1]
		if inBody := fieldAt(request, name); strings.Contains(name, ".") && !inBody.IsZero() && inBody.String() != values[i] {
			return model.Errorf(model.Invalid, "%s is %q, and the path has %q", name, api.Redact(inBody.String()), api.Redact(values[i]))
		}
		if err := set(request, name, values[i:i+1]); err != nil {
			return err
		}
	}
	return nil
}

// readJSON takes no body for an empty object.
func readJSON(r *http.Request, into any) error {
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

// pathValues undoes the escapes that chi leaves in when the path has an escaped slash, as one with a URL in it does.
func pathValues(r *http.Request) (values []string) {
	if route := chi.RouteContext(r.Context()); route != nil {
		values = slices.Clone(route.URLParams.Values)
	}
	for i, text := range values {
		if plain, err := url.PathUnescape(text); err == nil && r.URL.RawPath != "" {
			values[i] = plain
		}
	}
	return values
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

// fieldAt follows a path of JSON names, and makes the structs on the way. "*" is all of v. The result is not valid if there is no such field.
func fieldAt(v reflect.Value, path string) reflect.Value {
	if path == "*" {
		return v
	}
	for name := range strings.SplitSeq(path, ".") {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		fields := reflect.VisibleFields(v.Type())
		at := slices.IndexFunc(fields, func(field reflect.StructField) bool { return jsonName(field) == name })
		if at < 0 {
			return reflect.Value{}
		}
		v = v.FieldByIndex(fields[at].Index)
	}
	return v
}

// queryNames are the fields of a request that its query can set: those that are plain values, and that the body and the path do not.
func queryNames(route rpc.Route, request reflect.Type) (names []string) {
	var walk func(t reflect.Type, prefix string)
	walk = func(t reflect.Type, prefix string) {
		for _, field := range reflect.VisibleFields(t) {
			switch name := prefix + jsonName(field); {
			case name == prefix, name == route.Body, route.Body == "*" && !slices.Contains(besideBody, name):
			case strings.Contains(route.Pattern, "{"+name+"}"), strings.Contains(route.Pattern, "{"+name+"...}"):
			case isPlain(field.Type):
				names = append(names, name)
			case field.Type.Kind() == reflect.Struct:
				walk(field.Type, name+".")
			}
		}
	}
	walk(request, "")
	return names
}

func isPlain(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return t.Kind() != reflect.Struct && t.Kind() != reflect.Map || t == reflect.TypeFor[time.Time]()
}

// set does nothing for no texts, and for a name that is no field's.
func set(request reflect.Value, name string, texts []string) error {
	if len(texts) == 0 {
		return nil
	}
	field := fieldAt(request, name)
	switch {
	case !field.IsValid():
		return nil
	case field.Kind() == reflect.Slice:
		field.Set(reflect.MakeSlice(field.Type(), len(texts), len(texts)))
	case len(slices.Compact(slices.Clone(texts))) > 1:
		return model.Errorf(model.Invalid, "the parameter %s is given more than once, with different values", name)
	}
	for i, text := range texts {
		target := field
		if field.Kind() == reflect.Slice {
			target = field.Index(i)
		}
		if expected := parse(target, text); expected != "" {
			return model.Errorf(model.Invalid, "the parameter %s must be %s, not %q", name, expected, text)
		}
	}
	return nil
}

// parse returns what it expected, if the text is not that.
func parse(into reflect.Value, text string) (expected string) {
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch {
	case into.Kind() == reflect.String:
		into.SetString(text)
	case into.Kind() == reflect.Bool:
		value, err := strconv.ParseBool(text)
		if into.SetBool(value); err != nil {
			return "true or false"
		}
	case into.CanInt():
		value, err := strconv.ParseInt(text, 10, into.Type().Bits())
		if into.SetInt(value); err != nil {
			return "a whole number"
		}
	default:
		value, err := time.Parse(time.RFC3339Nano, text)
		if into.Set(reflect.ValueOf(value)); err != nil {
			return "a time such as 2030-01-31T12:00:00Z"
		}
	}
	return ""
}
