// Package registry keeps the generated stubs out of protobuf's global registry, which panics when
// an app has stubs of the same protos.
package registry

import (
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Files and Types are filled as the stubs load.
var (
	Files = new(protoregistry.Files)
	Types = new(protoregistry.Types)
)

// The protos import these. Registering fails only for a duplicate.
func init() {
	_ = Files.RegisterFile(durationpb.File_google_protobuf_duration_proto)
	_ = Files.RegisterFile(timestamppb.File_google_protobuf_timestamp_proto)
}
