package grpc

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/descriptorpb"

	"headway/web/rpc"
)

// All messages are in one file, and each service is in a file of its own. Clients go by numbers, so the messages' names are Headway's.
const (
	messagesPackage = "headway"
	messagesFile    = "headway/messages.proto"
)

// describer makes the descriptors of methods from their Go types.
type describer struct {
	messages []*descriptorpb.DescriptorProto
	names    map[reflect.Type]string
}

// describe returns the file of the messages, and then one for each service.
func describe(methods []rpc.Method) []*descriptorpb.FileDescriptorProto {
	d := &describer{names: map[reflect.Type]string{}}
	files := []*descriptorpb.FileDescriptorProto{{Name: new(messagesFile), Package: new(messagesPackage)}}
	for _, m := range methods {
		serviceName, name, _ := strings.Cut(m.Name, "/")
		if files[len(files)-1].GetName() != fileOf(serviceName) {
			pkg, short, _ := strings.Cut(serviceName, ".")
			files = append(files, &descriptorpb.FileDescriptorProto{
				Name: new(fileOf(serviceName)), Package: &pkg, Dependency: []string{messagesFile}, Service: []*descriptorpb.ServiceDescriptorProto{{Name: &short}},
			})
		}
		described := files[len(files)-1].GetService()[0]
		described.Method = append(described.Method, &descriptorpb.MethodDescriptorProto{
			Name: &name, InputType: new(d.message(m.Request, name)), OutputType: new(d.message(m.Reply, name)), ClientStreaming: &m.Uploads, ServerStreaming: &m.Streams,
		})
	}
	files[0].MessageType = d.messages
	return files
}

func fileOf(serviceName string) string { return "headway/" + serviceName + ".proto" }

// typeNames finds the names in one such as "List[*headway/syncer/api.Application]".
var typeNames = regexp.MustCompile(`\w+(\[|\]|$)`)

func capital(name string) string { return strings.ToUpper(name[:1]) + name[1:] }

// message returns the full name of a struct's message. One that has no name of its own takes the hint.
func (d *describer) message(t reflect.Type, hint string) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if isTime(t) {
		t = reflect.TypeFor[timestamp]()
	}
	if d.names[t] == "" {
		name := ""
		for _, part := range typeNames.FindAllString(cmp.Or(t.Name(), hint), -1) {
			name = capital(strings.Trim(part, "[]")) + name
		}
		for slices.Contains(slices.Collect(maps.Values(d.names)), name) {
			name += "_"
		}
		d.names[t] = name
		described := d.fields(t, name)
		d.messages = append(d.messages, described)
	}
	return "." + messagesPackage + "." + d.names[t]
}

var scalars = map[reflect.Kind]descriptorpb.FieldDescriptorProto_Type{
	reflect.String: descriptorpb.FieldDescriptorProto_TYPE_STRING, reflect.Bool: descriptorpb.FieldDescriptorProto_TYPE_BOOL,
	reflect.Int64: descriptorpb.FieldDescriptorProto_TYPE_INT64, reflect.Int32: descriptorpb.FieldDescriptorProto_TYPE_INT32,
	reflect.Slice: descriptorpb.FieldDescriptorProto_TYPE_BYTES,
}

func (d *describer) fields(t reflect.Type, name string) *descriptorpb.DescriptorProto {
	message := &descriptorpb.DescriptorProto{Name: &name}
	for _, f := range fieldsOf(t) {
		described := &descriptorpb.FieldDescriptorProto{
			Name: &f.name, JsonName: &f.name, Number: new(int32(f.number)),
			Label: descriptorpb.FieldDescriptorProto_LABEL_OPTIONAL.Enum(), Type: descriptorpb.FieldDescriptorProto_TYPE_MESSAGE.Enum(),
		}
		value := t.FieldByIndex(f.index).Type
		isMap := value.Kind() == reflect.Map
		if isMap || value.Kind() == reflect.Slice && !isBytes(value) {
			described.Label = descriptorpb.FieldDescriptorProto_LABEL_REPEATED.Enum()
			if !isMap {
				value = value.Elem()
			}
		}
		if value.Kind() == reflect.Pointer {
			value = value.Elem()
		}
		switch scalar, isScalar := scalars[value.Kind()]; {
		case isMap:
			entry := d.fields(entryOf(value), capital(f.name)+"Entry")
			entry.Options = &descriptorpb.MessageOptions{MapEntry: new(true)}
			message.NestedType, described.TypeName = append(message.NestedType, entry), new("."+messagesPackage+"."+name+"."+entry.GetName())
		case isScalar:
			described.Type = &scalar
		default:
			described.TypeName = new(d.message(cmp.Or(f.shape, value), name+capital(f.name)))
		}
		message.Field = append(message.Field, described)
	}
	return message
}
