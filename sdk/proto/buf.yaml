version: v2
lint:
  use: [STANDARD]
breaking:
  use: [FILE]
  # go_package says where Keelson keeps its own generated code. No plugin imports that, and it is not on the wire.
  except: [FILE_SAME_GO_PACKAGE]
