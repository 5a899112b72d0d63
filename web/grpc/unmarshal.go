package grpc

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// maxValues is above what a message of the largest size really holds. An empty value takes two bytes, and a hundred times that in memory.
const maxValues = 200_000

var errTooManyValues = fmt.Errorf("it has more than %d values", maxValues)

// Unmarshal reads protobuf into a pointer to a struct. It skips the fields that the struct does not have.
func Unmarshal(data []byte, message any) error {
	return (&decoder{}).message(data, reflect.ValueOf(message).Elem())
}

type decoder struct{ values int }

func (d *decoder) message(data []byte, v reflect.Value) error {
	if own, ok := reflect.TypeAssert[kubernetesMessage](v.Addr()); ok && isKubernetes(v.Type()) {
		return own.Unmarshal(data)
	}
	if at, ok := reflect.TypeAssert[*time.Time](v.Addr()); ok {
		var stamp timestamp
		err := d.message(data, reflect.ValueOf(&stamp).Elem())
		if len(data) > 0 {
			*at = time.Unix(stamp.Seconds, int64(stamp.Nanos)).UTC()
		}
		return err
	}
	fields := fieldsOf(v.Type())
	for len(data) > 0 {
		number, kind, length := protowire.ConsumeField(data)
		if length < 0 {
			return protowire.ParseError(length)
		}
		_, _, tag := protowire.ConsumeTag(data)
		if at := slices.IndexFunc(fields, func(f field) bool { return f.number == number }); at >= 0 {
			if err := d.field(fields[at], kind, data[tag:length], v.FieldByIndex(fields[at].index)); err != nil {
				return fmt.Errorf("%s: %w", fields[at].name, err)
			}
		}
		data = data[length:]
	}
	return nil
}

// field takes one occurrence of a field, without its tag.
func (d *decoder) field(f field, kind protowire.Type, data []byte, v reflect.Value) error {
	switch t := v.Type(); {
	case t.Kind() == reflect.Map:
		entry := reflect.New(entryOf(t)).Elem()
		if err := d.value(field{}, kind, data, entry); err != nil {
			return err
		}
		if v.IsNil() {
			v.Set(reflect.MakeMap(t))
		}
		v.SetMapIndex(entry.Field(0), entry.Field(1))
		return nil
	case t.Kind() != reflect.Slice || isBytes(t):
		return d.value(f, kind, data, v)
	case kind == protowire.BytesType && reflect.Zero(t.Elem()).CanInt():
		return d.packed(f, data, v)
	}
	v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
	return d.value(f, kind, data, v.Index(v.Len()-1))
}

// packed reads numbers that come end to end.
func (d *decoder) packed(f field, data []byte, v reflect.Value) error {
	for data, _ = protowire.ConsumeBytes(data); len(data) > 0; {
		_, length := protowire.ConsumeVarint(data)
		if length < 0 {
			return protowire.ParseError(length)
		}
		if err := d.field(f, protowire.VarintType, data[:length], v); err != nil {
			return err
		}
		data = data[length:]
	}
	return nil
}

func (d *decoder) value(f field, kind protowire.Type, data []byte, v reflect.Value) error {
	if d.values++; d.values > maxValues {
		return errTooManyValues
	}
	if v.Kind() == reflect.Pointer {
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = v.Elem()
	}
	number, _ := protowire.ConsumeVarint(data)
	content, _ := protowire.ConsumeBytes(data)
	switch isNumber := v.Kind() == reflect.Bool || v.CanInt(); {
	case isNumber && kind != protowire.VarintType, !isNumber && kind != protowire.BytesType:
		return errors.New("it has another type")
	case v.Kind() == reflect.Bool:
		v.SetBool(protowire.DecodeBool(number))
	case isNumber:
		v.SetInt(int64(number))
	case v.Kind() == reflect.String:
		v.SetString(string(content))
	case isBytes(v.Type()):
		v.SetBytes(bytes.Clone(content))
	case f.shape != nil:
		shaped := reflect.New(f.shape).Elem()
		return cmp.Or(d.message(content, shaped), reshape(shaped, v))
	default:
		return d.message(content, v)
	}
	return nil
}
