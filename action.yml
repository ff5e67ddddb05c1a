name: Set up Weft
description: Puts `weft` on PATH, so that RDMA programs run on a runner without an adapter
inputs:
  tarball:
    description: >-
      The path or URL of a tarball from `make package`. Without one, the action builds its own
      source, and keeps the result in the cache for later runs.
    default: ""
runs:
  using: composite
  steps:
    - id: key
      if: inputs.tarball == ''
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        sources=$(find CMakeLists.txt cmake src cli api include protocols -type f | sort)
        # shellcheck disable=SC2086
        echo "digest=$(cat $sources /etc/os-release | sha256sum | cut -c-32)" >>"$GITHUB_OUTPUT"
    - if: inputs.tarball == ''
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/weft
        key: weft-${{ runner.arch }}-${{ steps.key.outputs.digest }}
    - shell: bash
      env:
        TARBALL: ${{ inputs.tarball }}
      run: |
        "$GITHUB_ACTION_PATH/scripts/set-up" "$RUNNER_TEMP/weft" "$TARBALL"
        echo "$RUNNER_TEMP/weft/bin" >>"$GITHUB_PATH"
