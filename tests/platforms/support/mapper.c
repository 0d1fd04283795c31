/* Maps a file, and for each line of its input changes a byte there, which raises no event. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

int main(int argc, char *argv[])
{
    char *bytes = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, open(argv[argc - 1], O_RDWR), 0);

    for (char line[sizeof("x\n")]; bytes != MAP_FAILED && fgets(line, sizeof(line), stdin);) {
        *bytes = *line;
        puts("written");
        fflush(stdout);
    }
    return bytes == MAP_FAILED;
}
